"""Writes a decision's effects into the tables."""

import itertools
from typing import assert_never

import msgspec
from sqlmodel import col, delete, select

from forgebot.masking import mask
from forgebot.model import effects as fx
from forgebot.model import prompts
from forgebot.model.facts import CHECKOUT, PROBING
from forgebot.model.grant import Grant
from forgebot.model.machine.progress import add
from forgebot.runs import post_queue
from forgebot.runs.hosts import capacity
from forgebot.store.database import Transaction
from forgebot.store.tables import (
    AttemptRow,
    CooldownRow,
    HistoryRow,
    MessageRow,
    RunnerCommandRow,
    RunRow,
    SessionRow,
    ThreadRow,
)
from forgebot_agents import wire


class EffectWriter:
    """Writes one thread's effects within a transaction, and notes the hosts that they freed."""

    def __init__(self, tx: Transaction, thread: ThreadRow, now: float) -> None:
        self._tx, self._thread, self._now = tx, thread, now
        self.freed_hosts: set[str] = set()

    def apply(self, effect: fx.Effect) -> None:
        tx, thread = self._tx, self._thread
        match effect:
            case fx.React():
                post_queue.queue_reaction(tx, thread.id, effect, self._now)
            case fx.Say():
                post_queue.queue_comment(tx, thread.id, effect, self._now)
            case fx.Settle():
                message = tx.get_one(MessageRow, effect.message_id)
                message.state, message.run_id = effect.state, effect.run_id
            case fx.CopyMessage(original_id, name):
                own = {"id": name, "key": f"retry/{name}", "state": "open", "run_id": None}
                tx.add(MessageRow.model_validate(tx.get_one(MessageRow, original_id), update=own))
            case fx.Note():
                self._note(effect)
            case fx.RecordRun():
                self._record_run(effect)
            case fx.ClaimSlot():
                self._claim(effect)
            case fx.MarkLaunched():
                session = tx.get_one(SessionRow, effect.session)
                session.launched = True
                # The session may have ended before its host's watcher knew to look for it.
                tx.wake(f"host:{session.host}")
            case fx.EndWrites():
                session = tx.get_one(SessionRow, effect.session)
                grant = msgspec.json.decode(session.grant or b"", type=Grant)
                session.grant = msgspec.json.encode(msgspec.structs.replace(grant, is_stopped=True))
            case fx.Revoke() | fx.Release():
                self._revoke(effect.session, release=isinstance(effect, fx.Release))
            case fx.StartAttempt():
                self._start(effect)
            case fx.Steer():
                prompt = self._prompt(effect.brief)
                self._send_command(
                    effect.session, wire.Deliver(attempt=effect.attempt, prompt=prompt)
                )
            case fx.Instruct(command=wire.Execute() as command, feeding=str(message_id)):
                text = mask(tx.get_one(MessageRow, message_id).text, ())
                self._send_command(effect.session, msgspec.structs.replace(command, input=text))
            case fx.Instruct():
                self._send_command(effect.session, effect.command)
            case fx.EndAttempt():
                attempt = tx.get_one(AttemptRow, (effect.run_id, effect.attempt))
                attempt.ended_at, attempt.ending = self._now, effect.ending
            case fx.AddUsage():
                self._add_usage(effect)
            case fx.AskToSpend():
                pass  # Questions are a plugin's business.
            case fx.SetCooldown():
                self._set_cooldown(effect)
            case fx.DiscardWorkspace():
                pass  # Upkeep, which is a tier above, reads it as a plugin.
            case _:
                assert_never(effect)

    def _note(self, note: fx.Note) -> None:
        text = note.text
        if note.quoting:
            text += "\n" + self._tx.get_one(MessageRow, note.quoting).text
        row = HistoryRow(
            thread_id=self._thread.id, run_id=note.run_id, at=self._now, kind=note.kind, text=text
        )
        self._tx.add(row)
        self._tx.announce("moments")

    def _record_run(self, record: fx.RecordRun) -> None:
        run, thread = record.run, self._thread
        self._tx.merge(
            RunRow(
                id=run.id,
                thread_id=thread.id,
                forge=thread.forge,
                repo_id=thread.repo_id,
                requester_id=run.requester.id,
                requester=run.requester.login,
                agent=run.agent,
                opened_at=run.opened_at,
                started_at=run.started_at,
                ended_at=self._now if record.ended else None,
                result=run.outcome.result if record.ended and run.outcome else None,
                detail=run.outcome.words if run.outcome else "",
                has_agent=not run.options.commands,
                sequel=msgspec.json.encode(run.resume_point),
            )
        )

    def _claim(self, claim: fx.ClaimSlot) -> None:
        taken = capacity.taken_slots(self._tx, claim.host)
        self._tx.add(
            SessionRow(
                id=claim.session,
                run_id=claim.run_id,
                thread_id=self._thread.id,
                host=claim.host,
                slot=next(slot for slot in itertools.count() if slot not in taken),
            )
        )

    def _revoke(self, session_id: str, *, release: bool) -> None:
        session = self._tx.get_one(SessionRow, session_id)
        session.tokens_valid = False
        self._tx.announce(f"session:{session_id}")
        if release:
            session.slot = None
            self.freed_hosts.add(session.host)
            self._tx.exec(
                delete(RunnerCommandRow).where(col(RunnerCommandRow.session_id) == session_id)
            )

    def _start(self, start: fx.StartAttempt) -> None:
        tx, thread = self._tx, self._thread
        tx.add(
            AttemptRow(
                run_id=start.run_id, number=start.attempt, agent=start.agent, started_at=self._now
            )
        )
        grant = msgspec.json.decode(tx.get_one(SessionRow, start.session).grant or b"", type=Grant)
        command = wire.Start(
            attempt=start.attempt,
            agent=start.agent,
            conversation=start.conversation,
            note=prompts.note(thread.url or thread.ref, grant),
            prompt=self._prompt(start.brief),
        )
        self._send_command(start.session, command)

    def _prompt(self, brief: fx.Brief) -> wire.Prompt:
        ids = [message_id for excerpt in brief.excerpts for message_id in excerpt.texts]
        ids += brief.answered
        rows = self._tx.exec(select(MessageRow).where(col(MessageRow.id).in_(ids)))
        # Someone may paste a link that answers a question, which no agent may hold.
        quotes = {row.id: prompts.Quote(row.author, row.url, mask(row.text, ())) for row in rows}
        return prompts.prompt(brief, quotes)

    def _send_command(self, session_id: str, command: wire.Command) -> None:
        """Queue a numbered command for a session's runner to fetch."""
        session = self._tx.get_one(SessionRow, session_id)
        session.last_order += 1
        encoded = msgspec.json.encode(command)
        self._tx.add(
            RunnerCommandRow(session_id=session_id, number=session.last_order, command=encoded)
        )
        self._tx.announce(f"session:{session_id}")

    def _add_usage(self, spent: fx.AddUsage) -> None:
        if attempt := self._tx.get(AttemptRow, (spent.run_id, spent.attempt)):
            attempt.input_tokens = add(attempt.input_tokens, spent.usage.input_tokens)
            attempt.output_tokens = add(attempt.output_tokens, spent.usage.output_tokens)
            attempt.cost_usd = add(attempt.cost_usd, spent.usage.cost_usd)
            attempt.estimated_usd = add(attempt.estimated_usd, spent.usage.estimated_usd)

    def _set_cooldown(self, change: fx.SetCooldown) -> None:
        if change.cooldown:
            self._tx.merge(
                CooldownRow(host=change.host, agent=change.agent, **vars(change.cooldown))
            )
        elif row := self._tx.get(CooldownRow, (change.host, change.agent)):
            self._tx.delete(row)
        is_probing = change.cooldown and change.cooldown.ending == PROBING
        if change.agent.startswith(CHECKOUT) and not is_probing:
            # The repository is back, or it is another's turn to try.
            capacity.wake_all_queued(self._tx, "waiting", but=self._thread.id)
