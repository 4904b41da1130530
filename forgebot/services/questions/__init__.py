"""Asking people, and coming back later, with no process waiting meanwhile."""
