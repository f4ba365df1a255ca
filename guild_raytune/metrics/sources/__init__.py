"""One module for each place where a trial's numbers are read."""
