"""Finds out, inside a trial, whether its script uses the values that the search gave it."""
