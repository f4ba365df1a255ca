"""One module for each place where a trial's scalars are read."""
