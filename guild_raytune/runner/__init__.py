"""Runs one attempt of a trial in its allocation, and turns what it does into events."""
