"""What `init` and `doctor` ask of a forge, beyond what the gateway needs."""

from contextlib import suppress
from urllib.parse import urlsplit

import httpx

from forgebot.certificates import tls
from forgebot.errors import ForgebotError
from forgebot.forges.base import Forge
from forgebot.forges.checkup.base import Checkup, Hook
from forgebot.forges.checkup.gitea import GiteaCheckup
from forgebot.forges.checkup.github import GitHubCheckup
from forgebot.forges.checkup.gitlab import GitLabCheckup
from forgebot.forges.github.client import is_cloud
from forgebot.forges.http import TIMEOUT

__all__ = ["KINDS", "Checkup", "Hook", "of", "recognise"]

KINDS: dict[str, type[Checkup]] = {
    "forgejo": GiteaCheckup,
    "gitea": GiteaCheckup,
    "github": GitHubCheckup,
    "gitlab": GitLabCheckup,
}
# Forgejo also answers to Gitea's path, so it comes first.
_PROBE_PATHS = {
    "forgejo": "/api/forgejo/v1/version",
    "gitea": "/api/v1/version",
    "gitlab": "/api/v4/version",
    "github": "/api/v3/meta",
}


def of(forge: Forge) -> Checkup:
    """Return the checkup for a forge's kind."""
    return KINDS[forge.settings.kind](forge)


def recognise(url: str) -> str:
    """Detect the kind of forge at `url`, without sending a credential."""
    if is_cloud(url):
        return "github"
    for kind, path in _PROBE_PATHS.items():
        try:
            response = httpx.get(url + path, timeout=TIMEOUT, verify=tls())
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ForgebotError(f"cannot reach {url}: {error or type(error).__name__}") from None
        if (moved := response.headers.get("location", "")).endswith(path):
            raise ForgebotError(f"{url} leads to {moved.removesuffix(path)!r}: give that address")
        with suppress(ValueError):
            if response.status_code in (200, 401, 403) and isinstance(response.json(), dict):
                return kind
    advice = "its front page, not a repository's" if urlsplit(url).path else "its front page"
    raise ForgebotError(f"no forge's API answers at {url}. Give the address of {advice}.")
