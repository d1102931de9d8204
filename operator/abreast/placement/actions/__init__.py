"""The actions, which the planner runs in order for each gang. An action ends the gang's turn by returning a
`Placement`, or returns `None` to let the next action try.
"""
