"""Counts what becomes of the bot's pull requests, and what each merge cost."""
