"""The plugin that holds every push to two rules: keep people's commits, and publish no secret."""

import base64
import time
from collections.abc import Mapping
from functools import partial

import msgspec
from sqlmodel import Session

from forgebot.access.gate import known_bot
from forgebot.config import agents
from forgebot.features.pushes import commits, secrets
from forgebot.features.pushes.tables import BranchRecord, RunBranchesRow
from forgebot.forges.model import Repo
from forgebot.gateway import GatewayPlugin
from forgebot.mirrors.mirror import Mirror
from forgebot.model.grant import Grant
from forgebot.proxy.auth import Caller
from forgebot.proxy.incoming_push import IncomingPush, PushChecker
from forgebot.runs import inbox, tokens
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import SessionRow, ThreadRow
from forgebot_agents.wire import TokenFingerprint

Records = dict[str, BranchRecord]


class Pushes(GatewayPlugin, PushChecker):
    """Refuses a push that drops a commit which arrived during the run, or that holds a secret."""

    async def branches_listed(self, caller: Caller, repo: Repo, tips: Mapping[str, str]) -> None:
        """Record what the run's branches hold, from the list that its checkout is given."""
        grant = caller.grant
        if repo.id != grant.repo_id or grant.access != "edit":
            return
        records = {
            _key(grant.repo_id, ref): BranchRecord((tip,))
            for ref, tip in tips.items()
            if grant.may_push(ref.removeprefix("refs/heads/"))
        }

        def record(tx: Transaction) -> None:
            tx.keep_rows()
            if not _is_beginning(tx, caller):
                return
            # The checkout does not list a fork. The request says where its branch was.
            requests = inbox.state_of(tx.get_one(ThreadRow, caller.session.thread_id)).joined
            heads = [r.head for r in requests if r.head and r.place.conversation == grant.place]
            if grant.fork and heads:
                key = _key(grant.fork.repo_id, f"refs/heads/{grant.fork.branch}")
                records[key] = BranchRecord((heads[0].commit,))
            _store(tx, caller.session.run_id, records)

        if await self.gateway.db.read(lambda db: _is_beginning(db, caller)):
            await self.gateway.db.write(record)

    async def check_push(self, push: IncomingPush) -> str | None:
        caller, grant, run_id = push.caller, push.caller.grant, push.caller.session.run_id
        records, unseen, given = await self.gateway.db.read(
            lambda db: (_load(db, run_id), _unseen(db, caller), self._secrets_of(db, caller))
        )
        logins = await self.gateway.db.read(lambda db: _logins(db, run_id))
        home = await caller.repo()
        # The stored account, since a gateway that starts during a rate limit cannot ask for it.
        bot = await self.gateway.db.read(lambda db: known_bot(db, grant.forge))
        to = commits.Destination(
            remote=push.remote,
            fetch_from=grant.fork.remote if grant.fork and push.repo.id != home.id else "origin",
            default_branch=home.default_branch,
            bot_address=(bot or await self.gateway.gates[grant.forge].bot()).email,
        )
        bases = {home.default_branch, grant.base}

        def check(mirror: Mirror) -> dict[str, Records]:
            secrets.require_none(mirror, push.updates, given, bases, logins)
            after = {}
            for update in push.updates:
                key = _key(push.repo.id, update.ref)
                record = records.get(key, BranchRecord())
                kept = tuple(dict.fromkeys((*record.kept, *unseen)))
                record = BranchRecord(record.known, kept)
                if commits.needs_a_look(update, record):
                    kept = commits.protected_after(mirror, update, record, to)
                known = record.known if update.deletes else (*record.known, update.new)
                after[update.ref] = {key: BranchRecord(known, kept)}
            return after

        # Only what the forge took is recorded. If that is never learnt, more commits are kept.
        for ref, changed in (await push.inspect(check)).items():
            write = partial(_store, run_id=run_id, changed=changed)
            push.when_accepted(ref, partial(self.gateway.db.write, write))
        return None

    def _secrets_of(self, db: Session, caller: Caller) -> secrets.Secrets:
        """Return the secrets that any session of the caller's run was given."""
        gateway, grant, given = self.gateway, caller.grant, {}
        envs = [gateway.policy(db, grant.forge, grant.repo_id).env]
        sessions = rows_with(db, SessionRow, run_id=caller.session.run_id)
        # The gateway's own push has no session, and its text may come from any host's agent.
        for host in () if sessions else gateway.settings.hosts:
            envs += [table.env for table in agents.on_host(gateway.settings, host).agents.values()]
        for session in sessions:
            settings = gateway.settings
            if session.host in settings.hosts:
                settings = agents.on_host(settings, session.host)
            envs += [table.env for table in settings.agents.values()]
            for holder in ("runner", "agent"):
                token = tokens.issue(gateway.signing_key, holder, session.id)
                # The second is how the run's environment hands the token to git.
                for form in (token, base64.b64encode(f"forgebot:{token}".encode()).decode()):
                    given[form] = "the run's token"
        for env in envs:
            for name, variable in env.items():
                given |= dict.fromkeys(agents.secret_values({name: variable}), name)
        return given


def _is_beginning(db: Session, caller: Caller) -> bool:
    """Tell whether the run is at its first checkout, and has no record of its branches yet."""
    if db.get(RunBranchesRow, caller.session.run_id):
        return False
    run = inbox.state_of(db.get_one(ThreadRow, caller.session.thread_id)).run
    if run is None or run.id != caller.session.run_id:
        return False
    return run.phase == "starting" and run.commit is None


def _logins(db: Session, run_id: str) -> list[TokenFingerprint]:
    """Return the fingerprints of the tokens that the run's agents were signed in with."""
    stored = (session.grant for session in rows_with(db, SessionRow, run_id=run_id))
    grants = (msgspec.json.decode(grant, type=Grant) for grant in stored if grant)
    return [token for grant in grants for token in grant.logins]


def _unseen(db: Session, caller: Caller) -> tuple[str, ...]:
    """Return the commits from before the run that its checkout could not take in."""
    run = inbox.state_of(db.get_one(ThreadRow, caller.session.thread_id)).run
    return run.unseen_commits if run else ()


def _key(repo_id: str, ref: str) -> str:
    return f"{repo_id} {ref}".encode(errors="backslashreplace").decode()


def _load(db: Session, run_id: str) -> Records:
    row = db.get(RunBranchesRow, run_id)
    return msgspec.json.decode(row.records, type=Records) if row else {}


def _store(tx: Session, run_id: str, changed: Records) -> None:
    records = msgspec.json.encode(_load(tx, run_id) | changed)
    tx.merge(RunBranchesRow(run_id=run_id, records=records, at=time.time()))
