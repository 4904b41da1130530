"""Works out which required checks a commit still lacks. No I/O."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from forgebot.features.delivery.state import OWN_CHECKS
from forgebot.forges.model import Check

PATIENCE_SECONDS = 30 * 60
"""How long after an approval a required check may take to be reported at all."""
ANY = "*"


def missing(required: Iterable[str], checks: Sequence[Check]) -> list[str]:
    """Pick the required names that no reported check matches."""
    return [name for name in required if not any(_matches(name, each.name) for each in checks)]


def _matches(required: str, name: str) -> bool:
    if required == ANY:
        return name not in OWN_CHECKS
    # Actions add the event or the matrix's values, as in `ci / test (pull_request)`.
    return name == required or name.startswith(f"{required} (") or fnmatchcase(name, required)


def spelt(required: str) -> str:
    return "any check of the forge's" if required == ANY else required[:100]
