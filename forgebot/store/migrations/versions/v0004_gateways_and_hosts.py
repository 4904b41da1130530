"""What several gateways must agree on."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("forges", sa.Column("next_poll_at", sa.Double(), nullable=True))
    op.create_table(
        "hosts",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("draining", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=True),
        sa.Column("absence", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_hosts"),
    )
