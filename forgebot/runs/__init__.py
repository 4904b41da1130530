"""Feeds each thread's inbox to the state machine, and carries out what that decides."""
