"""Every table, for whatever handles the database as a whole."""

from forgebot.store import question_tables, tables
from forgebot.store.columns import Row

MODULES = (tables, question_tables)
METADATA = Row.metadata
