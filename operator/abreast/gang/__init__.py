"""The rules for a single gang, a group of pods that must start together, written without I/O.

They decide which pods are the gang's members, what phase it is in, what its status says and how its pods are patched.
"""
