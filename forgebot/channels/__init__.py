"""Sends a notification to one chat, mail or push service."""
