"""Settings and rows for a gateway that has a history."""

import time
from contextlib import contextmanager

import msgspec
from sqlalchemy import event
from sqlalchemy.pool import Pool

from forgebot.config.settings import Settings
from forgebot.model.state import ThreadState
from forgebot.store.tables import AliasRow, AttemptRow, HistoryRow, RunRow, ThreadRow

ADMIN, VIEWER, FORGE_TOKEN = "short-admin-token", "short-viewer-token", "the-forge-token"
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
