"""Decides which users may ask the bot for work, and in which repositories."""
