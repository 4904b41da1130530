"""The database, which holds all of the gateway's state: SQLModel tables, migrated by Alembic."""
