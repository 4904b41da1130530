"""The hooks by which a plugin adds to the status page and to `/metrics`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

from sqlmodel import Session

from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report
from forgebot.reports.sight import Sight

Slot = Literal["notices", "overview", "run"]


class Tab(NamedTuple):
    """A link in the page's navigation. Lower ranks come first."""

    rank: int
    label: str
    path: str


class LabelledGauge(NamedTuple):
    """A gauge for `/metrics` with several samples, each its labels' values and its own."""

    name: str
    meaning: str
    labels: list[str]
    samples: list[tuple[list[str], float | None]]


class PageExtension:
    """Mix this into a plugin that has pages, panels or gauges. Every hook is optional."""

    templates: ClassVar[str | None] = None
    """The package whose `templates` folder holds this plugin's templates."""
    tab: ClassVar[Tab | None] = None
    panels: ClassVar[Mapping[Slot, str]] = {}
    """Templates to include in the core's pages. On the overview they see the plugin's `report`."""

    def shows_tab(self, db: Session) -> bool:
        """Say whether the tab is offered now. A feature that nobody uses can hide it."""
        return True

    def shows_tab_within(self, db: Session, sight: Sight) -> bool:
        """Say whether a person who signed in with the forge is offered the tab."""
        return self.shows_tab(db)

    def report_within(self, db: Session, sight: Sight) -> Report | None:
        """Return the plugin's `report` for a person who sees only some repositories.

        With None, the overview leaves out the plugin's panels.
        """
        return None

    def run_report(self, db: Session, request: OperatorRequest, thread_id: str) -> Report:
        """Return the values that this plugin's panel needs on the page of a thread's run."""
        return {}

    def thread_results(self, db: Session, thread_ids: Sequence[str]) -> Mapping[str, str]:
        """Name, by thread id, a result that the overview should show in place of the last run's."""
        return {}

    def labelled_gauges(self, db: Session) -> Iterable[LabelledGauge]:
        """List more gauges for `/metrics` that have labels."""
        return ()

    def gauges(self, db: Session) -> Iterable[tuple[str, str, float]]:
        """List more gauges for `/metrics`, each as its name, meaning and value."""
        return ()
