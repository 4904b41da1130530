"""Stores sign-ins with a forge, and lets threads, runs and mentions be listed by repository."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "sign_ins",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("forge", sa.String(), nullable=False),
        sa.Column("application", sa.String(), nullable=False),
        sa.Column("account_id", sa.String(), nullable=False),
        sa.Column("tokens", sa.LargeBinary(), nullable=False),
        sa.Column("renewing_until", sa.Double(), nullable=False),
        sa.Column("standing", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_sign_ins"),
    )
    op.create_index("ix_sign_ins_account_id", "sign_ins", ["account_id"])
    op.add_column("ignored", sa.Column("forge", sa.String(), nullable=True))
    op.add_column("ignored", sa.Column("repo_id", sa.String(), nullable=True))
    listed = sa.text("reason != ''")
    op.create_index(
        "ix_ignored_by_repo",
        "ignored",
        ["forge", "repo_id", "at"],
        sqlite_where=listed,
        postgresql_where=listed,
    )
    op.create_index(
        "ix_threads_by_repo", "threads", ["forge", "repo_id", "status", "updated_at", "id"]
    )
    op.create_index("ix_runs_by_repo", "runs", ["forge", "repo_id", "opened_at"])
