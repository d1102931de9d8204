"""Plans devices under Dynamic Resource Allocation (DRA): which exist, which are in use, and which a pod may get."""
