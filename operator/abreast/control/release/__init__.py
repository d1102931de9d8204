"""Gets a planned gang onto its nodes: records the reservation, nominates the pods, verifies, then ungates or binds."""
