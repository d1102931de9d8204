"""Judges nodes by how the members on them end. The operator and the simulator share it."""
