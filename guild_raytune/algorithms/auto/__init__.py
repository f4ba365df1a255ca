"""`searcher=auto` and `scheduler=auto`. docs/auto.md explains how they work."""
