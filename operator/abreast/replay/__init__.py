"""Replays a job trace through the real planner, on virtual time."""
