"""Connects the watch for conflicts to the gateway."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlmodel import Session

from forgebot.engine.jobs import JobKind, due_rows, end_waits
from forgebot.features.conflicts import records, trial
from forgebot.features.conflicts.looking import Looker
from forgebot.features.conflicts.tables import WatchRow
from forgebot.forges.model import Event, StateChanged
from forgebot.gateway import Gateway, GatewayPlugin
from forgebot.mirrors.mirror import Mirror
from forgebot.model.effects import Effect, RecordRun
from forgebot.proxy.incoming_push import IncomingPush, PushChecker
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with, rows_with
from forgebot.store.tables import ThreadRow

_NO_REWRITE = (
    "this push would rewrite a person's commit, which a round that resolves a conflict may not do. "
    "Start again from the forge's branch, `git merge` the base, and push without force"
)


class Conflicts(GatewayPlugin, PushChecker):
    """Watches the bot's open pull requests for conflicts with their bases."""

    protected_comments = ("conflict",)

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._looker = Looker(gateway)

    def jobs(self) -> Sequence[JobKind]:
        def reset(tx: Session) -> None:
            end_waits(WatchRow.due_at)(tx)
            records.enrol(tx)  # Those from before there was a watch.

        look = None if self.gateway.dry_run else self._looker.look
        due = due_rows(WatchRow.repo, WatchRow.due_at)
        return [JobKind(records.JOB, look, due=due, reset=reset)]

    def problems(self, db: Session) -> Iterable[Mapping[str, Any]]:
        if since := self._looker.git_too_old_since:
            text = "Install git 2.38 or later on the gateway's machine."
            yield {
                "subject": "Pull requests are not watched for conflicts",
                "text": text,
                "at": since,
            }

    def decided(self, tx: Transaction, thread: ThreadRow, effects: Sequence[Effect]) -> None:
        if any(isinstance(effect, RecordRun) and effect.ended for effect in effects):
            for repo in records.enrol(tx, thread_id=thread.id):
                records.look_soon(tx, repo)

    async def on_forge_event(self, forge: str, event: Event, *, polled: bool) -> None:
        """Follow a watched pull request's changes, and look sooner after any one's merge."""
        if not isinstance(event, StateChanged) or event.subject.place.kind != "pull":
            return
        place = event.subject.place
        repo = f"{forge}/{place.repo_id}"

        def matters(db: Session) -> bool:
            alias = inbox.alias_of(db, forge, place)
            is_watched = row_with(db, WatchRow, repo=repo) is not None
            may_be_merged = is_watched and not event.subject.is_open
            return bool(may_be_merged or (alias and alias.opened_by_bot))

        def note(tx: Transaction) -> None:
            records.enrol(tx, forge=forge, repo_id=place.repo_id, number=place.number)
            if row := tx.get(WatchRow, (repo, place.number)):
                row.events += 1
            records.look_soon(tx, repo)

        if await self.gateway.db.read(matters):
            await self.gateway.db.write(note)

    async def check_push(self, push: IncomingPush) -> str | None:
        """Keep a round from rewriting people's commits, unless a person has joined its run."""
        grant, thread_id = push.caller.grant, push.caller.session.thread_id

        def bases_by_ref(db: Session) -> dict[str, str]:
            rows = rows_with(
                db, WatchRow, repo=f"{grant.forge}/{push.repo.id}", thread_id=thread_id
            )
            watches = [row.watch() for row in rows if row.round_id]
            run = inbox.state_of(db.get_one(ThreadRow, thread_id)).run if watches else None
            return {
                f"refs/heads/{watch.branch}": watch.base
                for watch in watches
                if run and watch.round and run.opener == watch.round.message_id
                if not run.steered_by
            }

        bases = await self.gateway.db.read(bases_by_ref)
        updates = [u for u in push.updates if u.ref in bases and u.old.strip("0")]
        if not updates:
            return None
        address = (await self.gateway.gates[grant.forge].bot()).email

        def rewrites(mirror: Mirror) -> bool:
            for update in updates:
                kept = [
                    tip for tip in (update.new, mirror.tip(bases[update.ref])) if tip.strip("0")
                ]
                if trial.drops_peoples_commits(mirror.git, update.old, kept, address):
                    return True
            return False

        return _NO_REWRITE if await push.inspect(rewrites) else None
