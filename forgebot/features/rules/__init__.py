"""Rules: events and times of day as one more source of messages."""
