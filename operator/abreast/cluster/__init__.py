"""The live picture of the cluster, and the room that has been promised in it."""
