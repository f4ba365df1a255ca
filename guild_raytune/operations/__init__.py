"""The operations that Guild offers, and how a `guild run` command becomes a search."""
