"""The gateway: it decides who may ask, what runs, and what the thread is told."""

from forgebot.errors import ConfigError, ForgebotError

__all__ = ["ConfigError", "ForgebotError"]
