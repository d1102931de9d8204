"""The rules that say where a pod may go, each over all nodes at once."""
