"""The hosts on which runs work: their slots, their sessions, and whether they are alive."""
