"""Verified deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "delivery_loops",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("thread_id", sa.String(), nullable=False),
        sa.Column("open_in", sa.String(), nullable=True),
        sa.Column("question_id", sa.String(), nullable=True),
        sa.Column("began_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_delivery_loops"),
        sa.UniqueConstraint("open_in", name="uq_delivery_loops_open_in"),
    )
    for column in ("thread_id", "began_at", "due_at"):
        op.create_index(f"ix_delivery_loops_{column}", "delivery_loops", [column])
    op.create_table(
        "delivery_evidence",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("loop_id", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("verification", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_delivery_evidence"),
    )
    for column in ("loop_id", "key"):
        op.create_index(f"ix_delivery_evidence_{column}", "delivery_evidence", [column])
    op.create_table(
        "delivery_times",
        sa.Column("id", _SERIAL, nullable=False),
        sa.Column("forge", sa.String(), nullable=False),
        sa.Column("repo_id", sa.String(), nullable=False),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_delivery_times"),
    )
    op.create_index(
        "ix_delivery_times_forge_repo_id_id", "delivery_times", ["forge", "repo_id", "id"]
    )
