"""Reading the texts of an issue or merge request."""

from forgebot.forges.gitlab import messages
from forgebot.forges.gitlab.messages import Message
from forgebot.forges.gitlab.shapes import Discussion, Issuable, path_of
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import every, one
from forgebot.forges.model import Place


async def discussions(client: ForgeClient, place: Place) -> list[Discussion]:
    """Read all of a thread's notes by discussion, which the plain list of notes does not show."""
    return await every(client, f"{path_of(place)}/discussions", Discussion)


async def whole(client: ForgeClient, place: Place) -> list[Message]:
    """Read a thread's body, and then its comments and reviews, oldest first."""
    item = await one(client, path_of(place), Issuable)
    return [messages.of_body(item), *messages.of_notes(item, await discussions(client, place))]
