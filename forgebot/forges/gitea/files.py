"""Files attached to an issue or pull request."""

import re
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import PurePosixPath

from forgebot.errors import ForgeError, Refusal
from forgebot.forges.gitea.api import Gone, RepoApi
from forgebot.forges.gitea.payloads import Asset, Text
from forgebot.forges.gitea.reviews import whole_reviews
from forgebot.forges.http import ForgeClient
from forgebot.forges.model import Attachment, Place

_LINK = re.compile(r"attachments/([0-9a-f-]{36})")
_IMAGES = (".avif", ".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp")


async def attachments(api: RepoApi, place: Place) -> list[Attachment]:
    """List the files that the forge holds for a thread.

    Links in the text are not trusted, since anyone can paste one to another repository's file.
    """
    texts: list[Text] = [await api.issue(place.number), *await api.comments(place.number)]
    for review in await whole_reviews(api, place.number) if place.kind == "pull" else []:
        # Their listings leave the files out, so each would cost a request.
        for text in filter(None, [review.submission, *review.comments]):
            if text is review.submission or _LINK.search(text.body or ""):
                with suppress(Gone):
                    text.assets = await api.rows(f"/issues/comments/{text.id}/assets", Asset)
                texts.append(text)
    return [
        Attachment(asset.name, _as_written(asset, text.body or ""))
        for text in texts
        for asset in text.assets or ()
    ]


def _as_written(asset: Asset, text: str) -> str:
    """Return a file's link as the text spells it, or its download URL if the text has none."""
    before, link, _ = text.partition(f"attachments/{asset.uuid}")
    lead = re.split(r"""[\s("'<]""", before[-500:])[-1]
    return lead + link if link else asset.browser_download_url


async def download(client: ForgeClient, site: str, attachment: Attachment) -> AsyncIterator[bytes]:
    if not (link := _LINK.search(attachment.url)):
        raise ForgeError(f"{attachment.name} is not a file on this forge")
    response = await client.send("GET", f"/{link[0]}", root=site, stream=True)
    # A forge with object storage sends us there. Under `/user/` is its sign-in page.
    if (onward := response.next_request) and not str(onward.url).startswith(f"{site}/user/"):
        await response.aclose()
        response = await client.send("GET", "", root=str(onward.url), credential={}, stream=True)
    async with aclosing(client.chunks(response)) as chunks:
        async for chunk in chunks:
            yield chunk


async def upload(api: RepoApi, place: Place, name: str, content: bytes) -> str:
    path = f"/issues/{place.number}/assets"
    try:
        asset = await api.post(path, Asset, files={"attachment": (name, content)})
    except ForgeError as error:
        if error.status in (400, 403, 404, 413, 422):
            message = "The forge did not take the file. It limits their types and sizes"
            raise Refusal(f"{message}, and may have them switched off: {error}") from None
        raise
    label = re.sub(r"[\\\[\]<>`*_&$~]", r"\\\g<0>", " ".join(name.split()))
    mark = "!" if PurePosixPath(name).suffix.lower() in _IMAGES else ""
    return f"{mark}[{label}]({asset.browser_download_url})"
