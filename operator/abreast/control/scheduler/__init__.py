"""The scheduling cycle, and the state that it keeps for each gang."""
