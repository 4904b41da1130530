"""Every table, for whatever handles the database as a whole."""

from forgebot.store import (
    delivery_tables,
    host_tables,
    notification_tables,
    question_tables,
    room_tables,
    rule_tables,
    tables,
)
from forgebot.store.columns import Row

MODULES = (
    tables,
    question_tables,
    notification_tables,
    rule_tables,
    delivery_tables,
    room_tables,
    host_tables,
)
METADATA = Row.metadata
