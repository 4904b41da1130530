"""Stores what becomes of the bot's pull requests, and queues the earlier ones to be read."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_COUNTS = (
    *("opened", "merged", "closed", "rounds"),
    *("closed_unpriced", "closed_partial", "closed_estimated"),
    *("merged_unpriced", "merged_partial", "merged_estimated"),
    *("within_hour", "within_day", "within_week", "later"),
)
_LARGE_COUNTS = ("closed_micro_usd", "merged_micro_usd", "seconds")


def upgrade() -> None:
    op.create_table(
        "outcome_pulls",
        sa.Column("forge", sa.String(), nullable=False),
        sa.Column("repo_id", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("thread_id", sa.String(), nullable=False),
        sa.Column("noticed_at", sa.Double(), nullable=True),
        sa.Column("opened_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("person", sa.String(), nullable=False),
        sa.Column("rounds", sa.Integer(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("is_cost_partial", sa.Boolean(), nullable=False),
        sa.Column("is_cost_estimated", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("hints", sa.Integer(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("forge", "repo_id", "number", name="pk_outcome_pulls"),
    )
    for columns in (["thread_id"], ["due_at", "forge"], ["opened_at"]):
        op.create_index(f"ix_outcome_pulls_{'_'.join(columns)}", "outcome_pulls", columns)
    op.create_table(
        "outcome_days",
        sa.Column("forge", sa.String(), nullable=False),
        sa.Column("repo_id", sa.String(), nullable=False),
        sa.Column("dimension", sa.String(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in _COUNTS),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _LARGE_COUNTS),
        sa.PrimaryKeyConstraint(
            "forge", "repo_id", "dimension", "day", "key", name="pk_outcome_days"
        ),
    )
    op.execute(
        "INSERT INTO outcome_pulls (forge, repo_id, number, thread_id, state, agent, model, "
        "person, rounds, is_cost_partial, is_cost_estimated, due_at, hints, tries) "
        "SELECT forge, repo_id, number, thread_id, 'open', '', '', '', 0, false, false, 0, 0, 0 "
        "FROM aliases WHERE kind = 'pull' AND opened_by_bot"
    )
