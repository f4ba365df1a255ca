"""Runs one command in its allocation and turns what it does into events."""
