"""Stores with each question how it is treated, and what is needed to match replies to it."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("is_binding", "pauses_agent"):
        op.add_column(
            "questions", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column("questions", sa.Column("replied_at", sa.Double(), nullable=True))
    op.add_column("questions", sa.Column("held_replies", sa.LargeBinary(), nullable=True))
    op.execute("UPDATE questions SET is_binding = TRUE WHERE asker LIKE 'delivery:%'")
    op.execute(
        "UPDATE questions SET pauses_agent = TRUE WHERE asker = 'agent' OR asker LIKE 'room:%'"
    )
