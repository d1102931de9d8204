"""What every control loop shares: a work queue, and a loop that guards each key."""
