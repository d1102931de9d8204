"""The kinds of workload that create pods. No other layer knows one kind from another."""
