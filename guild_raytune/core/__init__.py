"""The plain data and the small functions that every other package shares."""
