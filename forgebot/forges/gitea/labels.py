"""A repository's labels, and its organisation's."""

from functools import partial

from forgebot.errors import ForgeError
from forgebot.forges.gitea.api import RepoApi, pages
from forgebot.forges.gitea.payloads import Row
from forgebot.forges.model import Label


class _Label(Row, kw_only=True):
    name: str
    description: str = ""
    is_archived: bool = False


async def usable(api: RepoApi) -> list[Label]:
    found = await pages(api.get, "/labels", _Label)
    shared = f"/orgs/{api.repo.name.partition('/')[0]}/labels"
    try:
        found += await pages(partial(api.client.request, "GET"), shared, _Label)
    except ForgeError as error:
        # The owner is a person, or the token may not read organisations.
        if error.status not in (403, 404):
            raise
    return [
        Label(id=each.id, name=each.name, description=each.description)
        for each in found
        if not each.is_archived
    ]
