"""Rules, which start work on an event or at a time of day."""
