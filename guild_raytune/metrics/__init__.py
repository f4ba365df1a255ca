"""Sources give readings, and readings become a trial's curve. The meters are here too."""
