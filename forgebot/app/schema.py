"""Registers every table and its retention, for whatever handles the database as a whole.

Importing a module of tables adds them to `METADATA`, which migrations and `db copy` read.
"""

from forgebot.features.delivery import tables as delivery_tables
from forgebot.features.rooms import retention as rooms_retention
from forgebot.features.rooms import tables as room_tables
from forgebot.features.rules import retention as rules_retention
from forgebot.features.rules import tables as rule_tables
from forgebot.services.notify import retention as notify_retention
from forgebot.services.notify import tables as notification_tables
from forgebot.services.questions import retention as questions_retention
from forgebot.services.questions import tables as question_tables
from forgebot.store import host_tables, retention, tables
from forgebot.store.columns import Row

MODULES = (
    tables,
    host_tables,
    question_tables,
    notification_tables,
    rule_tables,
    delivery_tables,
    room_tables,
)
METADATA = Row.metadata
EXPIRIES = (
    *retention.EXPIRIES,
    *questions_retention.EXPIRIES,
    *notify_retention.EXPIRIES,
    *rules_retention.EXPIRIES,
    *rooms_retention.EXPIRIES,
)
