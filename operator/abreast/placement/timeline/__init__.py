"""Runs the planner forward in time. Start estimates and the trace simulator both do so on one `Timeline`."""
