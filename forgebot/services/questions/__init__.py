"""Lets agents, scripts and features ask people, with no process waiting for the answer."""
