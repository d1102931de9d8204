"""Talks to the API server. Apart from kopf's watches, every request goes through this package."""
