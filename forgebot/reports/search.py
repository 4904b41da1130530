"""Turns the words of a filter into conditions, all of which a thread or a run must meet."""

import re
from typing import Any

from sqlmodel import col, func, or_, select

from forgebot.reports import names
from forgebot.store.tables import AliasRow, RunRow, ThreadRow

_ORIGIN = re.compile(r"https?://[^/]+")


def threads(words: str) -> list[Any]:
    """Match threads by what they are called, their agent, their result, or any of their runs."""
    return [
        or_(
            _names_thread(word),
            col(ThreadRow.agent) == word.lower(),
            col(ThreadRow.last_result) == word.lower(),
            col(ThreadRow.id).in_(select(RunRow.thread_id).where(_names_run(word))),
        )
        for word in words.split()
    ]


def runs(words: str) -> list[Any]:
    """Match runs by their id, requester, agent or result, or by what their thread is called."""
    return [
        or_(
            _names_run(word),
            col(RunRow.agent) == word.lower(),
            col(RunRow.result) == word.lower(),
            col(RunRow.thread_id).in_(select(ThreadRow.id).where(_names_thread(word))),
        )
        for word in words.split()
    ]


def _names_run(word: str) -> Any:
    requester = func.lower(RunRow.requester) == word.lower().removeprefix("@")
    return or_(col(RunRow.id) == names.run_id_in(word), requester)


def _names_thread(word: str) -> Any:
    def has(column: Any) -> Any:
        return column.icontains(word, autoescape=True)

    is_alias = has(AliasRow.ref)
    if (origin := _ORIGIN.match(word)) and (ref := names.parse(word, {"": origin[0]})):
        # Only the end, since a forge may be served under a path.
        end = "/".join(ref.repo.split("/")[-2:]) + f"#{ref.number}"
        is_alias = or_(*(col(AliasRow.ref).iendswith(c + end, autoescape=True) for c in ":/"))
    return or_(
        has(ThreadRow.title),
        has(ThreadRow.ref),
        col(ThreadRow.id) == word,
        col(ThreadRow.id).in_(select(AliasRow.thread_id).where(is_alias)),
    )
