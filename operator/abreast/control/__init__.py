"""What the leader does: the cycle, and the writes that carry out its decisions."""
