"""Starts work when the bot is assigned, or a review is requested or due."""
