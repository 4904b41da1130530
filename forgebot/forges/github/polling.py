"""Finding by polling what webhooks would have told.

Two listings show every change: the issues, pull requests among them, and the comments. Reviews
and inline replies show only as a change to their pull request. The listings are asked for
without `since`, so that their URLs stay the same and GitHub can answer 304, which costs nothing.
"""

from collections.abc import Iterable, Sequence

from forgebot.forges.github import messages, threads
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.github.messages import Message
from forgebot.forges.github.shapes import Comment, Issue
from forgebot.forges.http import server_time
from forgebot.forges.linked import changed, one, skip_if_missing
from forgebot.forges.model import Cursor, Edit, Event, Repo, StateChanged, Subject, Written

# Listings come from replicas, which may lag.
OVERLAP_SECONDS = 60
# A review in the same second as an earlier change leaves the listing of issues as it was.
SETTLE_SECONDS = 10
_LATEST_FIRST = {"sort": "updated", "direction": "desc"}


async def poll(client: GitHubClient, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
    root, floor, tags = repo_path(repo.id), int(cursor.floor), cursor.memo
    start = max(int(cursor.since) - OVERLAP_SECONDS, floor)
    any_state = {**_LATEST_FIRST, "state": "all"}
    issues, first = await changed(
        client, f"{root}/issues", Issue, any_state, start, tags.get("issues", "")
    )
    comments, second = await changed(
        client, f"{root}/issues/comments", Comment, _LATEST_FIRST, start, tags.get("comments", "")
    )
    found = await _messages(client, repo, issues, comments)
    found = [(subject, each) for subject, each in found if each.remark.created_at >= floor]
    texts = [text for _, message in found for text in message.texts]
    edits = await threads.last_edits(client, repo.id, texts)

    written = []
    for subject, message in sorted(found, key=lambda pair: pair[1].remark.created_at):
        edited_at, remark = message.edited_at(edits), message.remark
        if max(remark.created_at, edited_at) >= start:
            edit = Edit() if edited_at else None
            event = Written(key=message.key, repo=repo, subject=subject, remark=remark, edit=edit)
            written.append(event)
    # A pull request does not show that it was reopened, so every change may be that.
    states = [StateChanged(repo=repo, subject=issue.as_subject(repo.id)) for issue in issues]

    now = server_time(first)
    memo = {"comments": second.headers.get("etag", "")}
    if _is_settled(issues, now):
        memo["issues"] = first.headers.get("etag", "")
    return [*written, *states], Cursor(floor=cursor.floor, since=now, memo=memo)


def _is_settled(issues: Iterable[Issue], now: float) -> bool:
    pulls = (each for each in issues if each.is_pull)
    return all(pull.updated_at.timestamp() < now - SETTLE_SECONDS for pull in pulls)


async def _messages(
    client: GitHubClient, repo: Repo, issues: Sequence[Issue], comments: Sequence[Comment]
) -> list[tuple[Subject, Message]]:
    """Collect the messages of the changed issues and comments.

    Within a second, bodies come first, and then comments in the order of their writing.
    """
    subjects = {issue.number: issue.as_subject(repo.id) for issue in issues}
    found = [(subjects[each.number], messages.of_body(repo.id, each)) for each in issues[::-1]]
    for number in {comment.number for comment in comments} - subjects.keys():
        with skip_if_missing():
            issue = await one(client, f"{repo_path(repo.id)}/issues/{number}", Issue)
            subjects[number] = issue.as_subject(repo.id)
    for comment in sorted(comments, key=lambda comment: comment.id):
        if subject := subjects.get(comment.number):
            found.append((subject, messages.of_comment(comment)))
    for subject in (subjects[issue.number] for issue in issues if issue.is_pull):
        with skip_if_missing():
            found += [(subject, each) for each in await threads.reviews(client, subject.place)]
    return found
