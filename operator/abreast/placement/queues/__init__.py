"""Queues: their tree, what their gangs hold, and what each deserves."""
