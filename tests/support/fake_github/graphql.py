"""The two things that only GitHub's GraphQL API offers. Anything else is a fault of the test."""

import re

from tests.support.fake_forge.records import stamp
from tests.support.fake_github import shapes

_EDITS = "query($ids:[ID!]!){nodes(ids:$ids){id...onComment{lastEditedAt}}}"
_EYES = "mutation($id:ID!){addReaction(input:{subjectId:$id,content:EYES}){clientMutationId}}"


def answer(site, request):
    repos = [repo for repo in site.repos.values() if site.may_read(request.user, repo)]
    threads = [thread for repo in repos for thread in repo.threads]
    nodes = {shapes.node_id(each): each for thread in threads for each in (thread, *thread.notes)}
    query, variables = re.sub(r"\s", "", request.json["query"]), request.json["variables"]
    if query == _EYES:
        site.add_reaction(nodes[variables["id"]], site.author(request), "eyes")
        return {"data": {"addReaction": {"clientMutationId": None}}}
    assert query == _EDITS, query
    assert len(variables["ids"]) <= 100
    found = [
        {"id": name, "lastEditedAt": stamp(nodes[name].edited)} if name in nodes else None
        for name in variables["ids"]
    ]
    return {"data": {"nodes": found}} | (
        {"errors": [{"type": "NOT_FOUND"}]} if None in found else {}
    )
