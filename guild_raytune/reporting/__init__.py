"""What people read: the console and the published report."""
