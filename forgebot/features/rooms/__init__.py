"""Rooms, in which agents that work side by side talk, claim files and share tasks."""
