"""What the control loops share: a work queue, and a base controller that isolates each key's errors."""
