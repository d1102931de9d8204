"""The gangs that wait: their order, and when each is tried again."""
