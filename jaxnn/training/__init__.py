"""Rules that fit many kinds of network, one at a time or as a population."""
