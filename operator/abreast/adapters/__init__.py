"""Pure translations from other schedulers' labels and objects to ours, and of our status back to theirs."""
