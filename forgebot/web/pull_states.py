"""Remembers what the forge last said of pull requests, so that no page has to wait for it."""

import asyncio
import time
from dataclasses import dataclass, field

from forgebot.errors import ForgeError
from forgebot.forges.model import Place, worst_first
from forgebot.gateway import Gateway
from forgebot.reports import Report

FRESH_SECONDS = 20
MERGED_FRESH_SECONDS = 600
PATIENCE_SECONDS = 30
MOST_KEPT = 500


@dataclass
class _Known:
    """The forge's last answer about one pull request, and the request that renews it."""

    report: Report = field(default_factory=dict)
    trouble: str = ""
    stale_at: float = 0
    asking: asyncio.Task[None] | None = None


class PullStates:
    """Answers at once with what is known, and asks the forge in the background if that is old."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._known: dict[tuple[str, Place], _Known] = {}

    def look(self, forge: str, place: Place) -> Report:
        """Report a pull request's title, URL, state and checks. At first, `state` is None."""
        # Put back at the end, so that the first is the one unseen for longest.
        known = self._known.pop((forge, place), _Known())
        self._known[forge, place] = known
        if len(self._known) > MOST_KEPT:
            del self._known[next(iter(self._known))]
        if forge not in self._gateway.forges:
            known.trouble = f"The forge {forge} is not in the config."
        elif time.monotonic() >= known.stale_at and (not known.asking or known.asking.done()):
            known.asking = asyncio.create_task(self._renew(known, forge, place))
        return {"state": None, "checks": None, **known.report, "trouble": known.trouble}

    async def _renew(self, known: _Known, name: str, place: Place) -> None:
        forge, mask = self._gateway.forges[name], self._gateway.mask
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                pull = await forge.code.pull(place)
                subject = pull.subject
                state = "merged" if pull.merged_as else "open" if subject.is_open else "closed"
                known.report |= {"title": mask(subject.title), "url": subject.url, "state": state}
                head = subject.head
                checks = await forge.checks(place.repo_id, head.commit) if head else []
            checks.sort(key=worst_first)
            known.report["checks"] = [
                {"name": mask(each.name), "state": each.state, "url": mask(each.url)}
                for each in checks
            ]
            known.trouble = ""
        except (ForgeError, TimeoutError) as error:
            known.trouble = f"The forge cannot be asked: {mask(str(error)) or 'it is too slow'}"
        finally:
            is_final = known.report.get("state") == "merged" and not known.trouble
            known.stale_at = time.monotonic() + (
                MERGED_FRESH_SECONDS if is_final else FRESH_SECONDS
            )
