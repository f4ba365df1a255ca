"""What people read: one analysis of a search, and its views."""
