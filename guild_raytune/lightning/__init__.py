"""Module paths that stored runs may name. The code is in `integrations.lightning`."""
