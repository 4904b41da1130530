"""Why no agent can run. The text is for the people on the thread."""

from typing import ClassVar, Literal


class PreparationError(Exception):
    step: ClassVar[Literal["sandbox", "checkout", "setup"]]


class SandboxError(PreparationError):
    step = "sandbox"


class CheckoutError(PreparationError):
    step = "checkout"


class SetupError(PreparationError):
    step = "setup"
