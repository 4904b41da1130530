"""`/v1/environment`: lets the operator propose, build, inspect and drop an environment."""

import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.config import repo_file
from forgebot.config.settings import Policy
from forgebot.errors import Conflict, ForgeError, NotFound
from forgebot.features.environments import builds, suggest, tables
from forgebot.features.environments.tables import EnvironmentRow
from forgebot.forges.model import Repo
from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report
from forgebot.runs.hosts.chores import ChoreFailed
from forgebot.store.database import Transaction
from forgebot.web import api


@dataclass(frozen=True)
class Subject:
    """The repository that a request names, and the hosts that it means."""

    forge: str
    repo: Repo
    policy: Policy
    hosts: list[str]

    def row_id(self, host: str) -> str:
        return tables.row_id(self.forge, self.repo.id, host)


def routes() -> list[Route]:
    def route(
        method: str, path: str, handler: Callable[[OperatorRequest, Subject], Awaitable[Report]]
    ) -> Route:
        async def answer(request: OperatorRequest) -> Response:
            try:
                return JSONResponse(await handler(request, await _subject(request)))
            except ForgeError as error:
                reason = request.gateway.mask(f"The forge cannot be asked: {error}")
                raise HTTPException(502, reason) from None

        return api.route(method, f"/v1/environment{path}", answer)

    return [
        route("GET", "", _show),
        route("DELETE", "", _drop),
        route("GET", "/suggestion", _suggest),
        route("POST", "/build", _build),
        api.route("GET", "/v1/environment/log", _log),
    ]


async def _subject(request: OperatorRequest) -> Subject:
    gateway, host = request.gateway, request.text("host")
    forge, _, name = request.text("repo").strip("/").removesuffix(".git").rpartition(":")
    for known, table in gateway.settings.forges.items():
        if f"{forge}:{name}".lower().startswith(f"{table.url.lower()}/"):
            forge, name = known, f"{forge}:{name}"[len(table.url) + 1 :]
    forge = forge.lower() or (next(iter(gateway.forges)) if len(gateway.forges) == 1 else "")
    if forge not in gateway.forges or "/" not in name:
        known = ", ".join(gateway.forges)
        raise HTTPException(400, f"Name the repository as FORGE:OWNER/NAME. The forges: {known}.")
    if not (repo := await gateway.forges[forge].find_repo(name)):
        raise NotFound(f"The bot sees no repository called {name[:200]} on {forge}.")
    if refusal := await gateway.gates[forge].repo_refusal(repo):
        raise Conflict(f"The bot does not work on {repo.name}: {refusal}.")
    policy = await gateway.db.read(lambda db: gateway.policy(db, forge, repo.id))
    hosts = [each for each in policy.hosts or gateway.hosts if each in gateway.hosts]
    if host and host not in gateway.hosts:
        raise NotFound(f"No host is called {host[:100]}. There are: {', '.join(gateway.hosts)}.")
    return Subject(forge, repo, policy, [host] if host else hosts)


async def _tip(gateway: Gateway, subject: Subject) -> str:
    repo = subject.repo
    if tip := await gateway.forges[subject.forge].code.tip(repo.id, repo.default_branch):
        return tip
    raise Conflict(f"{repo.name} has no commit on its default branch.")


async def _suggest(request: OperatorRequest, subject: Subject) -> Report:
    forge, repo = request.gateway.forges[subject.forge], subject.repo
    commit = await _tip(request.gateway, subject)
    names = {entry.name for entry in await forge.code.entries(repo.id, commit)}
    manifest = await forge.file(repo.id, "pyproject.toml", commit)
    if not (table := suggest.table_for(names, manifest or b"")):
        raise NotFound(
            f"The top folder of {repo.name} has no file of uv, pip, poetry, npm, pnpm, yarn, cargo "
            "or go. Write `setup` yourself, as docs/guides/environments.md shows."
        )
    return {"table": table, "branch": repo.default_branch}


async def _build(request: OperatorRequest, subject: Subject) -> Report:
    gateway, repo, commit = request.gateway, subject.repo, await _tip(request.gateway, subject)
    where = f"{repo_file.FILE} on {repo.default_branch}"
    try:
        table = await builds.table_at(gateway, subject.forge, repo, commit, subject.policy)
    except repo_file.BadRepoFile as error:
        raise Conflict(f"{where} has a mistake: {error}") from None
    if not (table and table.setup):
        raise Conflict(
            f"There is no [environment] with a `setup` in {where}. "
            f"`forgebot environment suggest {repo.name}` proposes one."
        )
    if subject.policy.sandbox != "sealed":
        raise Conflict(
            f"Runs on {repo.name} are not sealed, so `setup` runs in each workspace and there is "
            'nothing to build. Set sandbox = "sealed" for that.'
        )

    def ask(tx: Transaction) -> list[Report]:
        rows = [tables.note_use(tx, subject.forge, repo.id, h, time.time()) for h in subject.hosts]
        return [
            {"host": row.host, "id": row.id, "is_new": row.session is None}
            | {"session": builds.want(row, is_forced=True)}
            for row in rows
        ]

    started = await request.write(ask)
    for each in started:
        gateway.engine.wake(f"{builds.JOB}:{each['id']}")
    return {"builds": started}


async def _log(request: OperatorRequest) -> Response:
    """Answer with a build's output so far, and its exit status once it has one."""
    gateway, name, session = request.gateway, request.text("id"), request.text("session")
    row = await gateway.db.read(lambda db: db.get(EnvironmentRow, name))
    if not (row and row.host in gateway.hosts and session.startswith("build-")):
        raise NotFound("There is no such build.")
    if row.session == session and not row.is_launched:
        return JSONResponse({"text": "", "status": None})
    bridge = gateway.hosts[row.host].bridge
    if not (info := next((each for each in await bridge.sessions() if each.id == session), None)):
        return JSONResponse({"text": f"{row.error or 'The build was lost.'}\n", "status": 1})
    lines = b"".join([piece async for piece in bridge.recording(session)]).split(b"\n")
    text = "".join(text for _, kind, text in map(json.loads, lines[1:-1]) if kind == "o")
    # The build is over once its token is revoked, and the next one can then be asked for.
    is_over = not info.running and row.session != session
    status = (1 if info.exit_status is None else info.exit_status) if is_over else None
    return JSONResponse({"text": text, "status": status})


async def _show(request: OperatorRequest, subject: Subject) -> Report:
    hosts = [await _ask_host(request.gateway, subject, host, drop=False) for host in subject.hosts]
    return {"is_sealed": subject.policy.sandbox == "sealed", "hosts": hosts}


async def _drop(request: OperatorRequest, subject: Subject) -> Report:
    hosts = [await _ask_host(request.gateway, subject, host, drop=True) for host in subject.hosts]
    gone = [
        subject.row_id(each["host"]) for each in hosts if not (each["is_busy"] or each["error"])
    ]

    def forget(tx: Transaction) -> None:
        for name in gone:
            builds.forget(tx, name)

    await request.write(forget)
    return {"hosts": hosts}


async def _ask_host(gateway: Gateway, subject: Subject, host: str, *, drop: bool) -> Report:
    try:
        found = await builds.on_host(gateway, subject.forge, subject.repo.id, host, drop=drop)
    except ChoreFailed as error:
        return {"host": host, "builds": [], "is_busy": False, "error": gateway.mask(str(error))}
    return {"host": host, **found, "error": ""}
