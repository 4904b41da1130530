"""Keeps an installation healthy over months: retention, free disk space and backups."""
