"""Registers every table and its retention, for whatever handles the database as a whole.

Importing a module of tables adds them to `METADATA`, which migrations and `db copy` read. Each
module of retention imports its own tables.
"""

from forgebot.features.delivery import tables  # noqa: F401
from forgebot.features.rooms import retention as rooms_retention
from forgebot.features.rules import retention as rules_retention
from forgebot.services.notify import retention as notify_retention
from forgebot.services.questions import retention as questions_retention
from forgebot.store import host_tables, retention  # noqa: F401
from forgebot.store.columns import Row

METADATA = Row.metadata
EXPIRIES = (
    *retention.EXPIRIES,
    *questions_retention.EXPIRIES,
    *notify_retention.EXPIRIES,
    *rules_retention.EXPIRIES,
    *rooms_retention.EXPIRIES,
)
