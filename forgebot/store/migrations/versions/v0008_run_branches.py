"""Stores what each run has seen of the branches that it may push."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "run_branches",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("records", sa.LargeBinary(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_run_branches"),
    )
    op.create_index("ix_run_branches_at", "run_branches", ["at"])
