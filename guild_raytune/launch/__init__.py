"""From a `guild run` command to a checked plan. All of it runs within that command."""
