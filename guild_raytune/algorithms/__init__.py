"""Searchers choose configurations, and schedulers decide whether a trial goes on."""
