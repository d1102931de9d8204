"""The actions. Each looks at one gang and decides its turn with a placement, or passes with `None`."""
