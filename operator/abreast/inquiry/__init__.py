"""Answers to users' questions, worked out by the operator's own planner. Nothing here writes to the cluster."""
