"""Keeps track of the waiting gangs: the order in which they are tried, and when each is tried again."""
