"""Stores with each question how it is treated, which used to follow from its asker's name."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("is_binding", "pauses_agent"):
        op.add_column(
            "questions", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.execute("UPDATE questions SET is_binding = TRUE WHERE asker LIKE 'delivery:%'")
    op.execute(
        "UPDATE questions SET pauses_agent = TRUE WHERE asker = 'agent' OR asker LIKE 'room:%'"
    )
