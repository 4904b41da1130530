"""Stores what each conversation of an agent has been told of its thread."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "conversation_contexts",
        sa.Column("thread_id", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("marks", sa.LargeBinary(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint(
            "thread_id", "agent", "conversation", name="pk_conversation_contexts"
        ),
    )
    op.create_index("ix_conversation_contexts_at", "conversation_contexts", ["at"])
