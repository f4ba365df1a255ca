"""How a trial gets its flags, where the way that Guild knows would not bring them."""
