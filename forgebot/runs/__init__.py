"""Threads and their runs: an inbox, a pure state machine, and the shell that acts on it."""
