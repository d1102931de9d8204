"""Computes reclaimed capacity, without any I/O: what a node really uses, and so what it can offer to reclaimed pods."""
