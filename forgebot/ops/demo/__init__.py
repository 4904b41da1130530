"""A whole installation on loopback, to try the product."""
