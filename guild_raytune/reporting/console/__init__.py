"""What a search prints, and `raytune:status`."""
