"""A run's page, its transcript, diff and recording, and the box that steers it."""

import shlex

import structlog
from sqlmodel import Session
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route

from forgebot.config.load import SYSTEM_CONFIG
from forgebot.errors import Conflict
from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.intake.cleaning import clean
from forgebot.model.machine import thread_commands
from forgebot.reports import Page, Report, names, runs, story
from forgebot.store.database import Transaction
from forgebot.store.tables import RunRow, ThreadRow
from forgebot.web import api, pages
from forgebot.web.extension import PageExtension
from forgebot.web.pull_states import PullStates
from forgebot.web.rendering import redirect

log = structlog.get_logger()

TIMELINE_ENTRIES, OTHER_RUNS = 500, 5
LONGEST_MESSAGE = 20_000
LARGEST_ID = 2**63 - 1


def routes(gateway: Gateway) -> list[Route]:
    pulls = PullStates(gateway)
    views = {
        "": lambda request: _run(request, pulls),
        "/transcript": _transcript,
        "/changes": _changes,
        # Here a refusal is a page, where the API's is JSON.
        "/recording": lambda request: api.recording(request, request.text("run")),
    }
    return [
        *(
            pages.route("GET", f"/runs/{{run}}{path}", "viewer", view, for_people=True)
            for path, view in views.items()
        ),
        pages.action("/runs/{run}/steer", _steer, for_people=True),
    ]


def _find(db: Session, request: OperatorRequest) -> RunRow:
    return names.find_run(db, request.gateway, request.text("run"), request.sight)


async def _run(request: OperatorRequest, pull_states: PullStates) -> Response:
    """Show a run. With `follow`, as after Retry, go on to the next run once there is one."""
    gateway, page = request.gateway, request.page(TIMELINE_ENTRIES)

    def first_look(db: Session) -> tuple[RunRow, str | None, list[Report]]:
        run = _find(db, request)
        successor = story.next_run(db, run) if request.text("follow") else None
        return run, successor, story.pulls(db, run)

    found, successor, pulls = await gateway.db.read(first_look)
    if successor:
        return redirect(request, f"/runs/{successor}")
    for pull in pulls:
        place = Place(repo_id=found.repo_id, kind="pull", number=pull["number"])
        pull |= pull_states.look(found.forge, place)

    def look(db: Session) -> Report:
        run = db.get_one(RunRow, found.id)
        values = {
            "run": runs.details(db, gateway, run, page),
            "story": story.told(db, gateway, run),
            "pulls": pulls,
            "others": runs.listing(db, gateway, Page(size=OTHER_RUNS), run.thread_id),
            "attach": _attach_command(request, run.thread_id),
            "longest_message": LONGEST_MESSAGE,
        }
        for extension in gateway.plugins_of(PageExtension):
            values |= extension.run_report(db, request, run.thread_id)
        return values

    return await pages.show(request, "run", look)


def _attach_command(request: OperatorRequest, thread_id: str) -> str:
    """Write `forgebot attach`. For the admin it names a config that is not in the usual place."""
    path = request.gateway.settings.path
    is_admin = request.visitor and request.visitor.role == "admin"
    config = ["-c", str(path.absolute())] if is_admin and path and path != SYSTEM_CONFIG else []
    return shlex.join(["forgebot", *config, "attach", thread_id])


async def _transcript(request: OperatorRequest) -> Response:
    """Show a stretch of the transcript. The run's page takes its items from here."""
    bounds = {
        name: request.number(name, 0, 0, LARGEST_ID) if request.text(name) else None
        for name in ("after", "before")
    }
    wanted = story.Stretch(**bounds, words=request.text("q"))

    def look(db: Session) -> Report:
        run = _find(db, request)
        return {
            "run": runs.headline(db, request.gateway, run),
            "transcript": story.transcript(db, request.gateway, run, wanted),
        }

    return await pages.show(request, "transcript", look)


async def _changes(request: OperatorRequest) -> Response:
    def look(db: Session) -> Report:
        run = _find(db, request)
        return {
            "run": runs.headline(db, request.gateway, run),
            "diff": story.diff(db, request.gateway, run),
        }

    return await pages.show(request, "changes", look)


def _is_command(gateway: Gateway, text: str) -> bool:
    """Tell a lone `/word` or a known command from a sentence such as "/login is blank"."""
    if not text.startswith("/"):
        return False
    known = [
        *thread_commands.BUILT_IN.values(),
        *(c for p in gateway.plugins for c in p.commands()),
    ]
    return text[1:].isalpha() or text.split()[0][1:].lower() in {each.word for each in known}


async def _steer(request: OperatorRequest) -> None:
    """Give the run a message, as a reply in its thread would."""
    run_id = request.text("run")
    actor = await request.actor(run_id)
    typed = request.form.get("text", "").strip()
    if len(typed) > LONGEST_MESSAGE:
        figures = f"{len(typed):,} characters, and the limit is {LONGEST_MESSAGE:,}"
        raise HTTPException(400, f"Nothing was sent: the text has {figures}.")
    if not (text := clean(typed).strip()):
        raise HTTPException(400, "Nothing was sent, since there is no text.")
    if _is_command(request.gateway, text):
        raise HTTPException(400, "Nothing was sent: write commands in the thread.")

    def change(tx: Transaction) -> None:
        if reason := story.why_no_steering(tx.get_one(ThreadRow, actor.thread_id), run_id):
            raise Conflict(reason)
        actor.send(tx, text)

    await request.write(change)
    log.info("operator", action="steer", person=actor.name, run=run_id)
