"""The internal listener: all that runners and agents can reach. Its routes are not public."""
