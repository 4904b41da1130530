"""Files attached to an issue or merge request: uploads of its project, linked from its text."""

import re
from collections.abc import AsyncIterator, Iterable
from urllib.parse import unquote

from msgspec import Struct

from forgebot.errors import ForgeError, Refusal
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import content, escaped
from forgebot.forges.model import Attachment, Remark, Repo
from forgebot.forges.shapes import from_answer

_UPLOAD = r"/uploads/([0-9a-f]{32})/([\w%+.-]*[\w+-])"


class _Uploaded(Struct):
    """The answer to an upload."""

    markdown: str


def links(site: str, repo: Repo, remarks: Iterable[Remark]) -> list[Attachment]:
    """Find the links to this project's uploads in a thread's remarks."""
    by_id = f"/-/project/{repo.id}"
    leads = "|".join(map(re.escape, (repo.url, f"{repo.url}/-", site + by_id, by_id, "")))
    pattern = re.compile(rf"""(?<![^\s("'<])(?:{leads}){_UPLOAD}""")
    texts = [part.text for remark in remarks for part in (remark, *remark.notes)]
    found = {link[0]: unquote(link[2]) for text in texts for link in pattern.finditer(text)}
    return [Attachment(re.sub(r"[/\\\x00-\x1f]", "_", name), url) for url, name in found.items()]


async def download(client: ForgeClient, repo_id: str, url: str) -> AsyncIterator[bytes]:
    """Stream an upload through the project's own API, which serves no other project's files."""
    if not (link := re.search(f"{_UPLOAD}$", url)):
        raise ForgeError(f"{url} is not a file on this forge", status=404)
    path = f"/projects/{repo_id}/uploads/{link[1]}/{escaped(unquote(link[2]))}"
    async for chunk in content(client, await client.send("GET", path, stream=True)):
        yield chunk


async def upload(client: ForgeClient, repo_id: str, name: str, data: bytes) -> str:
    path = f"/projects/{repo_id}/uploads"
    response = await client.send("POST", path, files={"file": (name, data)})
    if response.status_code in (400, 413, 422):
        raise Refusal("GitLab did not take the file. Its administrator limits their size.")
    return from_answer(client.checked(response), _Uploaded).markdown
