"""`raytune:check`: where between the shell and a DataLoader worker CPUs are lost, and why."""
