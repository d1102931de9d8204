"""Finds nodes for one gang's members. `gang_plan` is the entry point."""
