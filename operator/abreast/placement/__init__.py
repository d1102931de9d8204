"""The planner: a pure function from a snapshot and a line of gangs to a plan."""
