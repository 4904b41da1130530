"""Builds the environment of everything that a run starts. Only listed variables are inherited."""

import base64
import os
import pwd
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from forgebot_agents.wire import CHECKOUT_HEADER, Checkout, Launch

CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
)
PROXIES = tuple(
    case(name)
    for name in ("http_proxy", "https_proxy", "all_proxy")
    for case in (str.lower, str.upper)
)
EXEMPTIONS = ("no_proxy", "NO_PROXY")


def search_path(inherited: Mapping[str, str]) -> list[str]:
    """Return the absolute entries of PATH."""
    # A relative entry would find programs in the repository.
    return [entry for entry in inherited.get("PATH", os.defpath).split(":") if entry[:1] == "/"]


def from_account(inherited: Mapping[str, str], home: Path) -> dict[str, str]:
    """Return the few variables that a run inherits from the agent account."""
    passed = ("SHELL", *CERTIFICATES, *PROXIES, *EXEMPTIONS)
    return {
        "HOME": str(home),
        "USER": inherited.get("USER") or pwd.getpwuid(os.getuid()).pw_name,
        "LANG": inherited.get("LANG", "C.UTF-8"),
        "TERM": inherited.get("TERM", "xterm-256color"),
        "PATH": ":".join(search_path(inherited)),
        **{name: inherited[name] for name in passed if name in inherited},
    }


def for_run(
    launch: Launch, base: Mapping[str, str], scratch: Path, more: Mapping[str, str]
) -> dict[str, str]:
    """Return the whole environment of an agent or a setup command.

    `more` is a profile's `env`. Neither it nor the repository's can displace the run's own
    variables.
    """
    env = {**base, **launch.env, **more}
    env |= {
        "PATH": f"{tools_folder(scratch)}:{env['PATH']}",
        "TMPDIR": str(scratch),
        "FORGEBOT_LOCATION": launch.location,
        "FORGEBOT_GATEWAY": launch.gateway,
        "FORGEBOT_TOKEN": launch.agent_token,
    }
    # A sealed run reaches even the gateway through its proxy.
    kept = {name: env[name] for name in EXEMPTIONS if launch.sealed and name in env}
    return with_git_access(env, launch) | kept


def tools_folder(scratch: Path) -> Path:
    """Return the folder, first on a run's PATH, that holds `forgebot-agent`."""
    return scratch / ".bin"


def link_tool(scratch: Path) -> None:
    """Put `forgebot-agent` on the run's PATH.

    Its own folder stays off the PATH, since the `python` and `pip` there are not the project's.
    """
    tools_folder(scratch).mkdir()
    tool = Path(sys.executable).with_name("forgebot-agent")
    (tools_folder(scratch) / tool.name).symlink_to(tool)


def basic_credentials(token: str) -> str:
    """Encode a token as git sends it in HTTP basic authentication."""
    return base64.b64encode(f"forgebot:{token}".encode()).decode()


def with_git_access(env: Mapping[str, str], launch: Launch) -> dict[str, str]:
    """Add the git settings that send fetches and pushes through the gateway, as the bot."""
    gateway, site = urlsplit(launch.checkout.remote), _site(launch.checkout)
    header = f"Authorization: Basic {basic_credentials(launch.agent_token)}"
    settings = [
        # A header saves the round trip that a credential helper needs.
        (f"http.{site}.extraHeader", header),
        (f"credential.{site}.helper", ""),
        ("user.name", launch.checkout.author_name),
        ("user.email", launch.checkout.author_email),
        ("push.default", "current"),
        ("push.autoSetupRemote", "true"),
        *_rewrites(launch.checkout),
    ]
    if shutil.which("git-lfs", path=env["PATH"]):
        settings += [
            ("filter.lfs.clean", "git-lfs clean -- %f"),
            ("filter.lfs.smudge", "git-lfs smudge -- %f"),
            ("filter.lfs.process", "git-lfs filter-process"),
            ("filter.lfs.required", "true"),
            ("lfs.locksverify", "false"),
        ]
    result = with_git_settings(env, settings) | {"GIT_TERMINAL_PROMPT": "0"}
    if any(name in env for name in PROXIES):
        exempt = [*(env.get(name) for name in EXEMPTIONS), gateway.hostname]
        hosts = "*" if "*" in exempt else ",".join(dict.fromkeys(filter(None, exempt)))
        result |= dict.fromkeys(EXEMPTIONS, hosts)
    return result


def with_checkout_header(env: Mapping[str, str], launch: Launch) -> dict[str, str]:
    """Add the git setting that tells the gateway that a fetch is the runner's own."""
    key = f"http.{_site(launch.checkout)}.extraHeader"
    return with_git_settings(env, [(key, f"{CHECKOUT_HEADER}: 1")])


def _site(checkout: Checkout) -> str:
    gateway = urlsplit(checkout.remote)
    return f"{gateway.scheme}://{gateway.netloc}/"


def _rewrites(checkout: Checkout) -> Iterator[tuple[str, str]]:
    """Yield the `insteadOf` settings that map the forge's URLs to the gateway's git proxy."""
    if checkout.proxy_url:
        # The proxy maps to itself, in case its URL lies under the forge's: the longest match wins.
        prefixes = (checkout.proxy_url, checkout.forge_url, *checkout.forge_ssh_urls)
        for prefix in filter(None, prefixes):
            whole = prefix if prefix.endswith((":", "/")) else f"{prefix}/"
            yield f"url.{checkout.proxy_url.rstrip('/')}/.insteadOf", whole


def with_git_settings(
    env: Mapping[str, str], settings: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """Add git settings to those that `env` already carries in `GIT_CONFIG_*`."""
    result = dict(env)
    for number, (key, value) in enumerate(settings, int(env.get("GIT_CONFIG_COUNT") or 0)):
        result[f"GIT_CONFIG_KEY_{number}"] = key
        result[f"GIT_CONFIG_VALUE_{number}"] = value
        result["GIT_CONFIG_COUNT"] = str(number + 1)
    return result
