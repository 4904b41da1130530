"""Errors that prevent any agent from starting. Their text is shown to people in the thread."""

from typing import ClassVar, Literal


class PreparationError(Exception):
    """A step of preparing the run failed. `step` names it."""

    step: ClassVar[Literal["sandbox", "checkout", "setup"]]


class SandboxError(PreparationError):
    """The sandbox is missing or does not work on this host."""

    step = "sandbox"


class CheckoutError(PreparationError):
    """The repository could not be fetched or checked out."""

    step = "checkout"


class CheckoutStalled(CheckoutError):
    """The checkout made no progress, so its slot is better used by another run."""


class MissingBase(CheckoutError):
    """The branch that somebody named as the base does not exist."""


class SetupError(PreparationError):
    """The repository's `setup` or `teardown` command failed."""

    step = "setup"
