"""The two routes of a runner: fetching its commands, and reporting its events."""

import asyncio
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from sqlmodel import Session, col, select
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from forgebot.context import gather
from forgebot.context.plugin import Context
from forgebot.context.situation import Situation
from forgebot.http.bodies import read_json
from forgebot.intake.cleaning import clean
from forgebot.model.grant import Grant
from forgebot.model.inputs import Reported, SessionEnded
from forgebot.proxy import prices
from forgebot.proxy.auth import gateway_of, live_session, session_id
from forgebot.runs import inbox, story
from forgebot.runs.hosts import sessions
from forgebot.store.database import Transaction
from forgebot.store.tables import RunnerCommandRow
from forgebot_agents import wire

_PROMPTING: msgspec.json.Decoder[wire.Start | wire.Deliver] = msgspec.json.Decoder(
    wire.Start | wire.Deliver
)


def _prompting(stored: bytes) -> wire.Start | wire.Deliver | None:
    """Decode a stored command if it carries a prompt."""
    with suppress(msgspec.ValidationError):
        return _PROMPTING.decode(stored)
    return None


async def commands(request: Request) -> Response:
    """Return the commands after a number, waiting a while if there are none yet."""
    gateway, session = gateway_of(request), session_id(request, "runner")
    after = request.query_params.get("after", "0")
    if not (after.isascii() and after.isdecimal() and len(after) < 10):
        raise HTTPException(400, "after must be a number.")

    def look(db: Session) -> tuple[dict[int, bytes], Situation | None]:
        thread_id = live_session(db, session).thread_id
        new = select(RunnerCommandRow).where(
            RunnerCommandRow.session_id == session, RunnerCommandRow.number > int(after)
        )
        rows = db.exec(new.order_by(col(RunnerCommandRow.number)))
        orders = {row.number: row.command for row in rows}
        has_prompt = any(map(_prompting, orders.values()))
        return orders, Situation.load(gateway, db, thread_id) if has_prompt else None

    with gateway.db.listen(f"session:{session}") as changed:
        orders, situation = await gateway.db.read(look)
        if not (orders or gateway.closing):
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), wire.LONG_POLL_SECONDS)
            orders, situation = await gateway.db.read(look)
    until = gather.deadline()
    for context in gateway.plugins_of(Context):
        for number, stored in orders.items():
            if situation and (command := _prompting(stored)):
                fuller = await context.add_to(session, command, situation, until)
                orders[number] = stored if fuller is command else msgspec.json.encode(fuller)
    listed = [{"number": number, "command": msgspec.Raw(each)} for number, each in orders.items()]
    return Response(msgspec.json.encode(listed), media_type="application/json")


async def events(request: Request) -> Response:
    """Store a runner's numbered events in its thread's inbox, skipping repeats."""
    gateway, session = gateway_of(request), session_id(request, "runner")
    reports = await read_json(request, list[wire.Report], wire.MAX_REPORT_BYTES)
    if len(reports) > wire.MAX_REPORTS:
        raise HTTPException(413, f"The limit is {wire.MAX_REPORTS:,} events at a time.")
    reports = await prices.with_estimates(reports)
    typist = None
    if any(isinstance(report.event, wire.Typed | wire.TakenOver) for report in reports):
        row = await gateway.db.read(lambda db: live_session(db, session))
        typist = await sessions.typist(gateway, row)

    def store(tx: Transaction) -> None:
        row = live_session(tx, session)
        for report in reports:
            if report.number <= row.last_report:
                continue
            row.last_report = report.number
            for context in gateway.plugins_of(Context):
                context.record(tx, row, report.event)
            if isinstance(report.event, wire.Typed):
                text = clean(report.event.text)
                inbox.add_local_message(tx, row.thread_id, typist or "a person", "terminal", text)
            elif isinstance(report.event, wire.Transcribed | wire.Changed):
                story.record(gateway, tx, row.run_id, report.event)
            elif isinstance(report.event, wire.Traffic):
                for plugin in gateway.plugins:
                    plugin.traffic_reported(tx, row, report.event)
            elif isinstance(report.event, wire.Described | wire.Equipped):
                for plugin in gateway.plugins:
                    plugin.environment_reported(tx, row, report.event)
            elif isinstance(report.event, wire.TearingDown):
                # Not through the inbox, since `teardown` begins as soon as this is answered.
                grant = msgspec.json.decode(row.grant or b"", type=Grant)
                row.grant = msgspec.json.encode(replace(grant, is_tearing_down=True))
            elif isinstance(report.event, wire.OverLimit):
                end = SessionEnded(session=session, limit=report.event.limit)
                inbox.append(tx, row.thread_id, end)
            elif isinstance(report.event, wire.SignedIn):
                grant = msgspec.json.decode(row.grant or b"", type=Grant)
                logins = (*grant.logins, *report.event.tokens)[: wire.MAX_LOGIN_TOKENS]
                row.grant = msgspec.json.encode(replace(grant, logins=logins))
            else:
                news = Reported(session=session, event=report.event, typist=typist)
                inbox.append(tx, row.thread_id, news)

    await gateway.db.write(store)
    return Response(status_code=204)
