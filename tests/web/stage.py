"""Settings and rows for a gateway that has a history."""

import time
from contextlib import contextmanager

import msgspec
from sqlalchemy import event
from sqlalchemy.pool import Pool

from forgebot.config.settings import Settings
from forgebot.features.delivery import policy
from forgebot.features.delivery.state import OWNER, Delivery
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.forges.model import Account, Place
from forgebot.model.run_options import PLAIN
from forgebot.model.state import Run, ThreadState
from forgebot.services.questions import service
from forgebot.services.questions.askers import Asker
from forgebot.store.tables import AliasRow, AttemptRow, HistoryRow, RunRow, ThreadRow

ADMIN, VIEWER, FORGE_TOKEN = "short-admin-token", "short-viewer-token", "the-forge-token"
ALICE = Account("1", "alice")
PLACE = Place(repo_id="Alice/Widgets", kind="issue", number=1)
FORGE_URL = "https://git.example.org"


def settings(folder, **server):
    server = {"data_dir": str(folder), "admin_token": ADMIN, "viewer_token": VIEWER, **server}
    forge = {"kind": "gitea", "url": FORGE_URL, "token": FORGE_TOKEN, "webhook_secret": "hook-key"}
    return Settings.model_validate(
        {
            "server": {key: value for key, value in server.items() if value},
            "forges": {"home": forge | {"allowed_users": ["alice"], "allowed_repos": ["*"]}},
            "hosts": {"local": {"socket": str(folder / "no-bridge.sock")}},
        }
    )


def thread(number, *, repo="Alice/Widgets", forge="home", kind="issue", **fields):
    """Its id is `t` and the number, unless one is given."""
    place = {"forge": forge, "repo_id": repo, "kind": kind, "number": number}
    place["ref"] = f"{forge}:{repo}#{number}"
    row = ThreadRow(
        **place,
        id=f"t{number}",
        url=f"{FORGE_URL}/{repo}/issues/{number}",
        title=f"Task {number}",
        state=msgspec.json.encode(ThreadState()),
        updated_at=number,
    )
    row.sqlmodel_update(fields)
    return [row, AliasRow(**place, thread_id=row.id)]


def run(run_id, *spent, at=None, **fields):
    """Each of `spent` is an attempt: agent, tokens in, tokens out and cost."""
    at = at or time.time()
    row = RunRow(
        id=run_id,
        thread_id=run_id.partition("-")[0],
        forge="home",
        repo_id="Alice/Widgets",
        requester_id="1",
        requester="alice",
        agent=spent[-1][0] if spent else None,
        opened_at=at,
        started_at=at,
        ended_at=at + 90,
        result="done",
    )
    row.sqlmodel_update(fields)
    keys = ("agent", "input_tokens", "output_tokens", "cost_usd")
    times = {"started_at": at, "ended_at": row.ended_at, "ending": row.result}
    return [
        row,
        *(
            AttemptRow(run_id=run_id, number=number, **times, **dict(zip(keys, one, strict=True)))
            for number, one in enumerate(spent, 1)
        ),
    ]


def at_work(number=1, options=PLAIN, **state):
    """A thread with a run under way."""
    live = Run(
        id=f"t{number}-1",
        place=PLACE,
        opener="m",
        requester=ALICE,
        sequence=["claude"],
        generation=0,
        opened_at=1,
        seconds_left=60,
        options=options,
    )
    stored = msgspec.json.encode(ThreadState(run=live, **state))
    rows = thread(number, run=live.id, status="running", state=stored)
    return [*rows, *run(live.id, ended_at=None, result=None)]


def moment(run_id, kind, text):
    thread_id = run_id.partition("-")[0]
    return [HistoryRow(thread_id=thread_id, run_id=run_id, at=time.time(), kind=kind, text=text)]


@contextmanager
def counting_steps():
    counted = []

    def count(connection, *_):
        connection.set_progress_handler(lambda: counted.append(None), 1)

    event.listen(Pool, "checkout", count)
    try:
        yield counted
    finally:
        event.remove(Pool, "checkout", count)


def merge_question(gateway, tx, number, title):
    """A delivery on a new thread that awaits the decision to merge. Returns its question's id."""
    tx.add_all(thread(number))
    issue, pull = (
        Place(repo_id="Alice/Widgets", kind=kind, number=n)
        for kind, n in (("issue", number), ("pull", number + 100))
    )
    state = Delivery(
        id=f"d{number}",
        asker=Account("1", "alice"),
        place=issue,
        pull=pull,
        pull_title=title,
        pull_url=f"{FORGE_URL}/Alice/Widgets/pulls/{pull.number}",
        title=f"Task {number}",
        number=number,
        began_at=1,
        since=1,
        stage="decision",
        commit=f"{number:02}" * 20,
        policy=policy.parse(b'[delivery]\nverify = [["true"]]', ["claude"]),
    )
    question, _ = service.ask(
        gateway,
        tx,
        Asker(OWNER + state.id, is_binding=True),
        f"Merge {state.commit[:10]}?",
        ["Approve", "Reject"],
        thread_id=f"t{number}",
        takes_any_text=False,
    )
    tx.add(
        VerifiedDeliveryRow(
            id=state.id,
            thread_id=f"t{number}",
            open_in=f"t{number}",
            question_id=question.id,
            began_at=1,
            state=msgspec.json.encode(state),
        )
    )
    return question.id
