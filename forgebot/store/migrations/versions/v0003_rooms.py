"""Rooms."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "room_approvals",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("member_id", sa.String(), nullable=False),
        sa.Column("question_id", sa.String(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("details", sa.String(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("remark", sa.String(), nullable=False),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("decided_at", sa.Double(), nullable=True),
        sa.Column("told_seq", sa.Integer(), nullable=False),
        sa.Column("used_for", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_room_approvals"),
    )
    op.create_index("ix_room_approvals_member_id", "room_approvals", ["member_id"])
    op.create_index("ix_room_approvals_room_id", "room_approvals", ["room_id"])
    op.create_table(
        "room_attachments",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_room_attachments"),
    )
    op.create_index("ix_room_attachments_room_id", "room_attachments", ["room_id"])
    op.create_table(
        "room_claims",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("member_id", sa.String(), nullable=False),
        sa.Column("pattern", sa.String(), nullable=False),
        sa.Column("exclusive", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_room_claims"),
    )
    op.create_index("ix_room_claims_room_id", "room_claims", ["room_id"])
    op.create_table(
        "room_handoffs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("member_id", sa.String(), nullable=False),
        sa.Column("pattern", sa.String(), nullable=False),
        sa.Column("message", sa.String(), nullable=False),
        sa.Column("claim_ids", sa.String(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_room_handoffs"),
    )
    op.create_index("ix_room_handoffs_room_id", "room_handoffs", ["room_id"])
    op.create_table(
        "room_members",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("folded_name", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("muted", sa.Boolean(), nullable=False),
        sa.Column("secret_id", sa.String(), nullable=True),
        sa.Column("key_digest", sa.String(), nullable=True),
        sa.Column("thread_id", sa.String(), nullable=True),
        sa.Column("run_id", sa.String(), nullable=True),
        sa.Column("brand", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("client", sa.String(), nullable=False),
        sa.Column("capabilities", sa.LargeBinary(), nullable=False),
        sa.Column("joined_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("listening_until", sa.Double(), nullable=True),
        sa.Column("read_seq", sa.Integer(), nullable=False),
        sa.Column("mentioned_seq", sa.Integer(), nullable=False),
        sa.Column("heard_seq", sa.Integer(), nullable=False),
        sa.Column("exchanges", sa.Integer(), nullable=False),
        sa.Column("minute", sa.Integer(), nullable=False),
        sa.Column("changes", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_room_members"),
        sa.UniqueConstraint("key_digest", name="uq_room_members_key_digest"),
        sa.UniqueConstraint("room_id", "folded_name", name="uq_room_members_room_id_folded_name"),
    )
    op.create_index("ix_room_members_room_id_status", "room_members", ["room_id", "status"])
    op.create_index("ix_room_members_run_id", "room_members", ["run_id"])
    op.create_index("ix_room_members_thread_id", "room_members", ["thread_id"])
    op.create_table(
        "room_messages",
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("member_id", sa.String(), nullable=True),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("channel", sa.String(), nullable=False),
        sa.Column("reply_to", sa.Integer(), nullable=True),
        sa.Column("importance", sa.String(), nullable=False),
        sa.Column("mentioned_ids", sa.String(), nullable=False),
        sa.Column("mentioned_names", sa.LargeBinary(), nullable=False),
        sa.Column("attachments", sa.LargeBinary(), nullable=False),
        sa.Column("edited", sa.Boolean(), nullable=False),
        sa.Column("retracted", sa.Boolean(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("room_id", "seq", name="pk_room_messages"),
        sa.UniqueConstraint("key", name="uq_room_messages_key"),
    )
    op.create_index("ix_room_messages_at", "room_messages", ["at"])
    op.create_table(
        "room_notes",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("detail", sa.String(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("resolved_by", sa.String(), nullable=True),
        sa.Column("resolution", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_room_notes"),
    )
    op.create_index("ix_room_notes_room_id", "room_notes", ["room_id"])
    op.create_table(
        "room_secrets",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_room_secrets"),
        sa.UniqueConstraint("digest", name="uq_room_secrets_digest"),
    )
    op.create_index("ix_room_secrets_room_id", "room_secrets", ["room_id"])
    op.create_table(
        "room_tasks",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("room_id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("owner_id", sa.String(), nullable=True),
        sa.Column("owner", sa.String(), nullable=True),
        sa.Column("blocked_by", sa.String(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_room_tasks"),
    )
    op.create_index("ix_room_tasks_room_id_status", "room_tasks", ["room_id", "status"])
    op.create_table(
        "rooms",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("open_name", sa.String(), nullable=True),
        sa.Column("open_repo", sa.String(), nullable=True),
        sa.Column("forge", sa.String(), nullable=True),
        sa.Column("repo_id", sa.String(), nullable=True),
        sa.Column("repo_name", sa.String(), nullable=True),
        sa.Column("is_named", sa.Boolean(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("status_at", sa.Double(), nullable=False),
        sa.Column("approvals", sa.LargeBinary(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("watched_at", sa.Double(), nullable=True),
        sa.Column("watched_seq", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_rooms"),
        sa.UniqueConstraint("open_name", name="uq_rooms_open_name"),
        sa.UniqueConstraint("open_repo", name="uq_rooms_open_repo"),
    )
    op.create_index("ix_rooms_due_at", "rooms", ["due_at"])
