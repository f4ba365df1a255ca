"""The plan, the space, the controller, the state of trials, and their ranking."""
