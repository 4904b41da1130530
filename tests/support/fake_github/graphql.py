"""The things that only GitHub's GraphQL API offers. Anything else is a fault of the test."""

import re

from tests.support.fake_forge.records import stamp
from tests.support.fake_github import shapes

_EDITS = "query($ids:[ID!]!){nodes(ids:$ids){id...onComment{lastEditedAt}}}"
_EYES = "mutation($id:ID!){addReaction(input:{subjectId:$id,content:EYES}){clientMutationId}}"
_RESOLVE = "mutation($id:ID!){done:resolveReviewThread(input:{threadId:$id}){clientMutationId}}"
_DRAFT = "mutation($id:ID!){done:%s(input:{pullRequestId:$id}){clientMutationId}}"
_DRAFTS = {
    _DRAFT % "convertPullRequestToDraft": True,
    _DRAFT % "markPullRequestReadyForReview": False,
}
_DISCUSSIONS = (
    "query($owner:String!,$name:String!,$number:Int!,$after:String){"
    "repository(owner:$owner,name:$name){pullRequest(number:$number){"
    "reviewThreads(first:100,after:$after){pageInfo{hasNextPageendCursor}"
    "nodes{idisResolvedcomments(first:1){nodes{id}}}}}}}"
)


def _discussions(threads, owner, name, number, after):
    wanted = (f"{owner}/{name}", number)
    notes = [
        note for each in threads if (each.repo.name, each.number) == wanted for note in each.notes
    ]
    roots = [note for note in notes if note.kind == "inline" and not note.root]
    start = int(after or 0)
    nodes = [
        {
            "id": f"thread-{shapes.node_id(root)}",
            "isResolved": root.resolved,
            "comments": {"nodes": [{"id": shapes.node_id(root)}]},
        }
        for root in roots[start : start + 100]
    ]
    page = {"hasNextPage": start + 100 < len(roots), "endCursor": str(start + 100)}
    return {"repository": {"pullRequest": {"reviewThreads": {"pageInfo": page, "nodes": nodes}}}}


def answer(site, request):
    repos = [repo for repo in site.repos.values() if site.may_read(request.user, repo)]
    threads = [thread for repo in repos for thread in repo.threads]
    nodes = {shapes.node_id(each): each for thread in threads for each in (thread, *thread.notes)}
    query, variables = re.sub(r"\s", "", request.json["query"]), request.json["variables"]
    if query == _EYES:
        site.add_reaction(nodes[variables["id"]], site.author(request), "eyes")
        return {"data": {"addReaction": {"clientMutationId": None}}}
    if query in _DRAFTS:
        nodes[variables["id"]].is_draft = _DRAFTS[query]
        return {"data": {"done": {"clientMutationId": None}}}
    if query == _RESOLVE:
        assert variables["id"].startswith("thread-"), "a comment's id is not its discussion's"
        nodes[variables["id"].removeprefix("thread-")].resolved = True
        return {"data": {"done": {"clientMutationId": None}}}
    if query == _DISCUSSIONS:
        return {"data": _discussions(threads, **variables)}
    assert query == _EDITS, query
    assert len(variables["ids"]) <= 100
    found = [
        {"id": name, "lastEditedAt": stamp(nodes[name].edited)} if name in nodes else None
        for name in variables["ids"]
    ]
    return {"data": {"nodes": found}} | (
        {"errors": [{"type": "NOT_FOUND"}]} if None in found else {}
    )
