"""The controller, the state of trials, and their ranking."""
