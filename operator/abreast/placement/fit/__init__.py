"""Finds nodes for one gang's members."""
