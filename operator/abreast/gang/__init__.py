"""Pure rules for one gang: who belongs, what phase it is in, what its status says, how pods are patched."""
