"""Stores how much of an attempt's cost is an estimate."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("estimated_usd", sa.Double(), nullable=True))
    op.drop_index("ix_attempts_started_at_input_tokens_output_tokens_cost_usd", "attempts")
    op.create_index(
        "ix_attempts_spending",
        "attempts",
        ["started_at", "input_tokens", "output_tokens", "cost_usd", "estimated_usd"],
    )
