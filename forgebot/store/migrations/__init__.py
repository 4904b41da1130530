"""Alembic's environment and revisions, which bring a database to the current format."""
