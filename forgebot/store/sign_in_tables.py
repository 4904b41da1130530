"""The sign-ins of people who came through a forge."""

import time

from sqlmodel import Field, col

from forgebot.store.columns import Row, timestamp
from forgebot.store.retention import Expiry


class SignInRow(Row, table=True):
    """One browser's sign-in. Without that browser's cookie, the row opens nothing."""

    __tablename__ = "sign_ins"
    id: str = Field(primary_key=True)
    """A digest of the cookie."""
    forge: str
    application: str
    """A digest of the forge's address, client id and client secret. A change ends the sign-in."""
    account_id: str = Field(index=True)
    tokens: bytes
    """The person's OAuth tokens, encrypted with a key that only the cookie gives."""
    renewing_until: float = timestamp()
    """Until then, one gateway is replacing the tokens, and the others wait for it."""
    standing: bytes
    """What the forge last said about the person, as a `Standing`."""
    expires_at: float = timestamp()


EXPIRIES = (Expiry(None, SignInRow, lambda _: col(SignInRow.expires_at) < time.time()),)
