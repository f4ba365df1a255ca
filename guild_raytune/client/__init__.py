"""What runs inside the user's process. It must stay light, and never fail the script."""
