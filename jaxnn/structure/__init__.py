"""Methods that choose the network."""
