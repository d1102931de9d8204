"""Runs a real control plane on loopback with simulated kubelets, for the demo and the tests."""
