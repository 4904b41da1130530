"""Stores findings by pull request, starting with those of deliveries, and the review commands."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    findings = op.create_table(
        "pull_findings",
        sa.Column("thread_id", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("findings", sa.LargeBinary(), nullable=False),
        sa.Column("covered", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("thread_id", "number", name="pk_pull_findings"),
    )
    op.create_table(
        "review_jobs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("thread_id", sa.String(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_review_jobs"),
    )
    op.create_index("ix_review_jobs_thread_id", "review_jobs", ["thread_id"])
    op.create_index("ix_review_jobs_due_at", "review_jobs", ["due_at"])

    known: dict[tuple[str, int], dict[str, object]] = {}
    deliveries = sa.text("SELECT thread_id, state FROM delivery_loops ORDER BY began_at")
    for thread_id, stored in op.get_bind().execute(deliveries):
        state = json.loads(bytes(stored))
        if state.get("pull") and state.get("findings"):
            known.setdefault((thread_id, state["pull"]["number"]), {}).update(state["findings"])
    rows = [
        {
            "thread_id": thread_id,
            "number": number,
            "findings": json.dumps(each).encode(),
            "covered": b"{}",
        }
        for (thread_id, number), each in known.items()
    ]
    op.bulk_insert(findings, rows)
