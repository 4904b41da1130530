"""Hosts that people open for sealed runs, and the record of what those runs reached."""
