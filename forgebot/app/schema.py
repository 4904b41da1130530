"""Registers every table and its retention, for whatever handles the database as a whole.

Importing a module of tables adds them to `METADATA`, which migrations and `db copy` read.
"""

from forgebot.context import tables as context
from forgebot.features.conflicts import tables as conflicts  # noqa: F401
from forgebot.features.delivery import tables  # noqa: F401
from forgebot.features.environments import tables as environments  # noqa: F401
from forgebot.features.network import tables as network  # noqa: F401
from forgebot.features.outcomes import tables as outcomes  # noqa: F401
from forgebot.features.pushes import tables as pushes
from forgebot.features.review import tables as review
from forgebot.features.rooms import tables as rooms
from forgebot.features.rules import tables as rules
from forgebot.services.findings import tables as findings  # noqa: F401
from forgebot.services.notify import tables as notify
from forgebot.services.questions import tables as questions
from forgebot.store import (  # noqa: F401
    host_tables,
    retention,
    review_tables,
    sign_in_tables,
    story_tables,
    trigger_tables,
)
from forgebot.store.columns import Row

METADATA = Row.metadata
EXPIRIES = (
    *retention.EXPIRIES,
    *review_tables.EXPIRIES,
    *trigger_tables.EXPIRIES,
    *story_tables.EXPIRIES,
    *sign_in_tables.EXPIRIES,
    *context.EXPIRIES,
    *questions.EXPIRIES,
    *notify.EXPIRIES,
    *rules.EXPIRIES,
    *rooms.EXPIRIES,
    *pushes.EXPIRIES,
    *review.EXPIRIES,
)
