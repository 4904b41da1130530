"""Tools for operators that run outside the gateway: set-up, checks and the demo."""
