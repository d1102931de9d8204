"""Answers the kubectl plugin's questions with the operator's own planner. Nothing here writes to the cluster."""
