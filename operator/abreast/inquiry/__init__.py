"""Does the work of the kubectl plugin's commands. Questions are answered with the operator's own planner."""
