"""Pure rules for reclaimed capacity: what a node uses, and what it can therefore offer."""
