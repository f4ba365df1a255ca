"""What a report takes from runs, and what it masks or leaves out."""
