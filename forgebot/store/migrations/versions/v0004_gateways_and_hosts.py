"""What several gateways must agree on."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("forges", sa.Column("next_poll_at", sa.Double(), nullable=True))
