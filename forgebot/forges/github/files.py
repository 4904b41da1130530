"""Files attached to an issue or pull request, which GitHub knows only as links in its text."""

import html
import mimetypes
import re
from collections.abc import AsyncIterator
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from forgebot.errors import ForgeError, ForgeUnavailable, Refusal
from forgebot.forges.github import threads
from forgebot.forges.github.client import GitHubClient, is_cloud, repo_path
from forgebot.forges.github.shapes import Repository, Text
from forgebot.forges.linked import anonymously, content, one
from forgebot.forges.model import Attachment, Place
from forgebot.forges.shapes import from_answer

_UUID = r"[0-9a-f-]{36}"
_NAME = r"[\w%+~-][\w%+~.-]*(?<!\.)"
_OLD_IMAGES = "https://user-images.githubusercontent.com"
_SIGNED_IMAGES = "https://private-user-images.githubusercontent.com"
_WITH_HTML = {"Accept": "application/vnd.github.full+json"}


class _Uploaded(Struct):
    """The answer to an upload."""

    url: str


def links(site: str, repo_name: str, text: str) -> list[Attachment]:
    """Find the links to this forge's uploads in a text."""
    places = (
        rf"user-attachments/(?:assets/{_UUID}|files/\d+/{_NAME})",
        rf"{re.escape(repo_name)}/(?:assets/\d+/{_UUID}|files/\d+/{_NAME})",
        rf"storage/user/\d+/files/{_UUID}",
    )
    pattern = rf"{re.escape(site)}/(?:{'|'.join(places)})|{re.escape(_OLD_IMAGES)}/\d+/{_NAME}"
    labels = {url: label for label, url in re.findall(r"\[([^\[\]\n]+)\]\(([^()\s]+)\)", text)}
    return [_attachment(url, labels.get(url)) for url in re.findall(pattern, text, re.I)]


def _attachment(url: str, label: str | None) -> Attachment:
    last = unquote(url.rpartition("/")[2])
    name = label if label and re.fullmatch(_UUID, last) else last
    return Attachment(re.sub(r"[/\\\x00-\x1f]", "_", name), url)


async def _found(
    client: GitHubClient, site: str, place: Place
) -> tuple[Repository, dict[Attachment, Text]]:
    """Read the repository, and each attachment of a thread with the text that links to it."""
    repo = await one(client, repo_path(place.repo_id), Repository)
    messages = await threads.whole(client, place, headers=_WITH_HTML)
    texts = [text for message in messages for text in message.texts]
    return repo, {
        each: text for text in texts for each in links(site, repo.full_name, text.body or "")
    }


async def attachments(client: GitHubClient, site: str, place: Place) -> list[Attachment]:
    _, found = await _found(client, site, place)
    return list({each.url: each for each in found}.values())


def _signed_link(site: str, url: str, rendered: str) -> str | None:
    """Find a private image's address in rendered text. It needs no token for a few minutes."""
    for link in map(html.unescape, re.findall(r' src="([^"]+)"', rendered)):
        is_ours = link.startswith((f"{_SIGNED_IMAGES}/", f"{site}/"))
        if is_ours and url.rpartition("/")[2] in link and urlsplit(link).query:
            return link
    return None


async def download(client: GitHubClient, site: str, place: Place, url: str) -> AsyncIterator[bytes]:
    repo, found = await _found(client, site, place)
    text = next((text for each, text in found.items() if each.url == url), None)
    if text is None:
        raise ForgeError(f"{url} is not a file of this issue or pull request", status=404)
    signed = _signed_link(site, url, text.body_html or "")
    # In public, a stranger could paste the link of a file that only the bot may read.
    if repo.private and not signed and url.startswith(f"{site}/"):
        path, about = url.removeprefix(site), repo_path(place.repo_id)
        response = await client.send(
            "GET", path, root=site, about=about, headers={"Accept": "*/*"}, stream=True
        )
    else:
        response = await anonymously(client, signed or url)
    async for chunk in content(client, response):
        yield chunk


async def upload(client: GitHubClient, place: Place, name: str, data: bytes) -> str:
    """Upload an image or a video by the route that GitHub's own `gh --attach` takes."""
    kind = mimetypes.guess_type(name)[0] or ""
    advice = "Put text in the reply itself, or commit the file and link to it."
    if not is_cloud(client.api_url):
        raise Refusal(f"The API of GitHub Enterprise Server takes no attachments. {advice}")
    if not kind.startswith(("image/", "video/")):
        raise Refusal(f"GitHub's API takes only images and videos as attachments. {advice}")
    try:
        response = await client.request(
            "POST",
            "/user-attachments/assets",
            root=client.api_url.replace("://api.", "://uploads.", 1),
            about=repo_path(place.repo_id),
            params={"name": name, "content_type": kind, "repository_id": place.repo_id},
            headers={"Content-Type": "application/octet-stream"},
            content=data,
        )
    except ForgeError as error:
        if error.status not in (403, 404, 413, 422) or isinstance(error, ForgeUnavailable):
            raise
        raise Refusal(f"GitHub did not take the file from this bot ({error}). {advice}") from None
    url = from_answer(response, _Uploaded).url
    label = re.sub(r"[^\w.-]+", " ", name)
    # A video plays only where its address stands alone.
    return f"![{label}]({url})" if kind.startswith("image/") else url
