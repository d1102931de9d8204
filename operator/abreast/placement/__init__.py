"""The planner decides which node each waiting pod gets. It is a pure function from a cluster snapshot and the waiting
gangs (groups of pods, called members, that must start together) to a plan.
"""
