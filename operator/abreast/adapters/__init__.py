"""Translates other schedulers' labels and objects into Abreast's, and Abreast's status back, without any I/O."""
