"""The operations: their definitions, their checks in `guild run`, and the program behind each."""
