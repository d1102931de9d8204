"""Takes a planned gang to its nodes: reserve, hold, verify, and release or bind."""
