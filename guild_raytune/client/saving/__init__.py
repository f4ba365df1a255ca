"""The checkpoints that integrations save unasked, and the state that goes into them."""
