"""Answers an inline comment, as close to it as the server's API allows.

A discussion is one review's comments on one line number. Gitea 1.25 has no route that adds to one.
It cuts the code above a new comment from the present diff, where that number may be another line.
"""

from collections.abc import Sequence

from msgspec import Struct

from forgebot.errors import ForgeError, ForgeUnavailable, skip_on_status
from forgebot.forges import review_text
from forgebot.forges.code import Code
from forgebot.forges.gitea.api import Gone, RepoApi
from forgebot.forges.gitea.code import commit_of
from forgebot.forges.gitea.payloads import Inline
from forgebot.forges.gitea.reviews import whole_reviews
from forgebot.forges.model import Line, Place
from forgebot.forges.shapes import Row

NO_SUCH_ROUTE = (404, 405)
LINES_ABOVE = 3


class _Pull(Struct):
    """The commit from which a pull request's diff starts."""

    merge_base: str = ""


async def in_conversation(api: RepoApi, place: Place, text: str) -> str:
    made = await api.post(f"/issues/{place.number}/comments", Row, json={"body": text})
    return str(made.id)


async def inline(api: RepoApi, code: Code, place: Place, text: str) -> str:
    """Post an answer to the discussion at `place.line`. Raises `Gone` if that has been deleted."""
    assert place.line
    line, pull = place.line, f"/pulls/{place.number}"
    review_id, first = await _discussion(api, place.number, line)
    with skip_on_status(*NO_SUCH_ROUTE):
        await api.request("POST", f"{pull}/comments/{first.id}/replies", json={"body": text})
        return f"review-{review_id}"
    side = "old_position" if line.old_side else "new_position"
    comment = {"path": line.path, side: line.number, "body": text}
    # Forgejo's route notifies nobody. That does for a question about a finding, but not for a task.
    if review_text.MARKER_START in (first.body or ""):
        with skip_on_status(*NO_SUCH_ROUTE):
            await api.request("POST", f"{pull}/reviews/{review_id}/comments", json=comment)
            return f"review-{review_id}"
    if number := await _present_number(api, code, place, line, first.diff_hunk):
        review = {"event": "COMMENT", "comments": [comment | {side: number}]}
        made = await api.post(f"{pull}/reviews", Row, json=review)
        return f"review-{made.id}"
    where = f"{review_text.quoted_path(line.path)}, line {line.number}"
    lead = f"In answer to [the discussion]({first.note.url}) on {where}, which has since changed:"
    return await in_conversation(api, place, f"{lead}\n\n{text}")


async def _discussion(api: RepoApi, number: int, line: Line) -> tuple[int, Inline]:
    """Find the review and the first comment of the discussion on a line that was last added to."""
    found = []
    for review in await whole_reviews(api, number):
        if own := [each for each in review.comments if _is_on(each, line)]:
            found.append((review.id, own))
    if not found:
        raise Gone("the inline discussion has been deleted", status=404)
    review_id, comments = max(found, key=lambda each: each[1][-1].id)
    return review_id, comments[0]


def _is_on(comment: Inline, line: Line) -> bool:
    number = comment.original_position if line.old_side else comment.position
    return (comment.path, number, comment.commit_id) == (line.path, line.number, line.discussion)


async def _present_number(
    api: RepoApi, code: Code, place: Place, line: Line, hunk: str
) -> int | None:
    """Find a commented line in the diff as the forge has it now."""
    if line.old_side:
        commit: str | None = (await api.one(f"/pulls/{place.number}", _Pull)).merge_base
    else:
        commit = await commit_of(api, f"refs/pull/{place.number}/head")
    signs = (" ", "-" if line.old_side else "+")
    rows = hunk.partition("@@")[2].split("\n")[1:]
    shown = [row[1:].removesuffix("\r") for row in rows if row.startswith(signs)]
    if not (shown and line.number):
        return line.number  # The diff does not show it, so the forge puts no code above it.
    try:
        content = await code.file(place.repo_id, line.path, commit) if commit else None
    except ForgeUnavailable:
        raise
    except ForgeError:
        return None  # It is too large to read.
    if content is None:
        # The old side of a renamed file is under another name, and no push but a rebase moves it.
        return line.number if line.old_side else None
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return follow(shown[-LINES_ABOVE - 1 :], line.number, text.removesuffix("\n").split("\n"))


def follow(shown: Sequence[str], number: int, lines: Sequence[str]) -> int | None:
    """Find the number that a line has now, or None if that is in doubt.

    `shown` is what it was at `number`, after the lines above it. One that was rewritten is found
    by those alone.
    """
    # Each clue is some lines, and how far below the last of them the wanted one is.
    clues = [(shown, 0), (shown[-2:], 0)] if shown[-1] in lines else [(shown[:-1], 1)]
    for clue, below in clues:
        span = len(clue) + below
        fits = [at + span for at in range(len(lines) - span + 1) if _has(lines, at, clue)]
        if number in fits and (clue or number == 1):
            return number
        if len(fits) == 1 and "".join(clue).strip():
            return fits[0]
    has_stayed = shown[-1].strip() and _has(lines, number - 1, shown[-1:])
    return number if has_stayed else None


def _has(lines: Sequence[str], start: int, clue: Sequence[str]) -> bool:
    return list(lines[start : start + len(clue)]) == list(clue)
