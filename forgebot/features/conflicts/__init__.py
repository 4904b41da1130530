"""Tells a thread when its pull request conflicts with the base, and has the agent resolve it."""
