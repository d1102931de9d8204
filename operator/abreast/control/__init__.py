"""Everything that the elected leader runs: the scheduling cycle, the writes that it decides on, and the controllers."""
