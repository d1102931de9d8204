"""The control loops that run beside the scheduling cycle."""
