"""`forgebot-agent label`: labels that exist, on the issue or pull request of the run."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from forgebot.errors import Refusal
from forgebot.http.bodies import MIB, read_json
from forgebot.proxy.auth import calling_agent


class LabelRequest(Struct):
    """The labels to add or remove. No names means a request for the list."""

    names: Annotated[list[str], Meta(max_length=20)]
    remove: bool = False


async def label(request: Request) -> Response:
    caller, asked = await calling_agent(request), await read_json(request, LabelRequest, MIB)
    forge, place, mask = caller.forge, caller.grant.place, caller.gateway.mask
    labels = await forge.labels(caller.grant.repo_id)
    if not asked.names:
        lines = (": ".join(filter(None, [each.name, each.description])) for each in labels)
        return PlainTextResponse(mask("\n".join(lines) or "The repository has no labels.") + "\n")
    if not place.exists:
        raise Refusal("This run has no issue or pull request to label.")
    # GitLab lets two labels differ only in letter case, so the exact name wins.
    known = {each.name.lower(): each for each in labels} | {each.name: each for each in labels}
    chosen = []
    for name in map(str.strip, asked.names):
        if not (found := known.get(name) or known.get(name.lower())):
            raise Refusal(f"No label is called {name[:100]!r}. `forgebot-agent label` lists them.")
        chosen.append(found)
    for each in chosen:
        await caller.count_write()
        await forge.label(place, each, remove=asked.remove)
    names = mask(", ".join(each.name for each in chosen))
    return PlainTextResponse(f"{'Removed' if asked.remove else 'Added'}: {names}\n")
