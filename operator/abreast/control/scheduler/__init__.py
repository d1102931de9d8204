"""The scheduling cycle, and what it knows about each gang."""
