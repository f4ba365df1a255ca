"""Runs attempts for the controller, on Ray: on this machine, or on a cluster."""
