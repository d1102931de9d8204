"""Runs kopf, passes its watch events to the cache, and answers the webhook's reviews."""
