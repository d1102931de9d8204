"""Abreast starts the pods of a job together or not at all."""
