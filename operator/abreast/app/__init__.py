"""Runs the operator as a process: its configuration, wiring, lifecycle and HTTP endpoints."""
