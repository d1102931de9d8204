"""Models the queues: their hierarchy, what their gangs use, and the share of the cluster that each deserves."""
