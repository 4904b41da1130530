"""Stores runs' transcripts, diffs and pushes, and the text of ignored mentions."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "transcript_items",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_transcript_items"),
    )
    op.create_index("ix_transcript_items_at", "transcript_items", ["at"])
    op.create_index("ix_transcript_items_run_id_id", "transcript_items", ["run_id", "id"])
    op.create_table(
        "run_diffs",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("changed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_run_diffs"),
    )
    op.create_index("ix_run_diffs_at", "run_diffs", ["at"])
    op.create_table(
        "run_work",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("work", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_run_work"),
    )
    op.add_column("ignored", sa.Column("excerpt", sa.String(), nullable=False, server_default=""))
