"""The database, which is the only truth: SQLModel tables, migrated by Alembic."""
