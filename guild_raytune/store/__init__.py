"""Events in, Guild runs out."""
