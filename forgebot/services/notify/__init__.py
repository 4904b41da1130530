"""Tells people, on the channels that they read, what needs them."""
