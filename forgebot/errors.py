"""The gateway's exceptions. Each says one clear thing to the person who can mend it."""

from collections.abc import Iterator
from contextlib import contextmanager

GONE = (404, 410)
"""The statuses with which a forge says that something is not there."""


class ForgebotError(Exception):
    """The base of all expected errors. Its message is written for the operator."""


class ConfigError(ForgebotError):
    """The config file, or a file that it names, cannot be read or is invalid."""


class ForgeError(ForgebotError):
    """A forge refused a request, or could not be asked."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ForgeUnavailable(ForgeError):
    """A forge is away or busy, so a later try may work. The request may have taken effect."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message, status=status)
        self.retry_after = retry_after
        self.may_act_later = status == 504
        """The forge may still be working on the request."""


class GrantRefused(ForgeError):
    """A forge does not accept a person's OAuth code or token, so they must sign in again."""


@contextmanager
def skip_on_status(*statuses: int) -> Iterator[None]:
    """Skip the rest of the block if a forge answers with one of these statuses."""
    try:
        yield
    except ForgeError as error:
        if error.status not in statuses:
            raise


class NotFound(ForgebotError):
    """No thread, run or other record has the name that was given."""


class Conflict(ForgebotError):
    """An action is not possible in the current state, such as answering a closed question."""


class BadSignature(ForgebotError):
    """A webhook's signature is missing or wrong."""


class MalformedWebhook(ForgebotError):
    """A webhook's body is not what its forge should send, so trying again would not help."""


class Refusal(ForgebotError):
    """A run may not do what it asked for. The message is written for the agent."""


class StoreUnavailable(ForgebotError):
    """The database is locked, full, damaged or out of reach."""

    @classmethod
    def at(cls, name: object, cause: BaseException | None) -> "StoreUnavailable":
        """Build the error for the database called `name` from its driver's exception."""
        is_busy = (
            getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            or getattr(cause, "sqlstate", None) == "55P03"  # PostgreSQL's lock_not_available.
        )
        # The lines after the first may quote a row, and so users' text.
        message = f"{name}: " + str(cause).strip().partition("\n")[0]
        return StoreBusy(message) if is_busy else cls(message)


class StoreBusy(StoreUnavailable):
    """Another connection holds the database's lock, so waiting is enough to mend it."""
