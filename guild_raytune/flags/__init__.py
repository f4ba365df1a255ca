"""How a script takes its flags: finding them, checking them and passing them."""
