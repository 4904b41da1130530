"""Installs and runs the hooks of `forgebot guard`, which keep an agent off files that others hold.

This runs on people's own machines, so it needs no config and imports nothing of the gateway.
"""

import json
import os
import shlex
import subprocess
import sys
import threading
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import httpx

from forgebot.certificates import tls
from forgebot.errors import ForgebotError

PATIENCE_SECONDS = 5
AGENT_VARIABLES = ("FORGEBOT_AGENT", "BOTHREAD_AGENT")
_COMMAND = "-m forgebot guard"
# It runs after every tool call, so it does not load the whole `forgebot` command.
_NEWS_COMMAND = "-m forgebot.features.rooms.guard_news"
_EDITING_TOOLS = "Edit|MultiEdit|Write|NotebookEdit"
MOMENTS = {"UserPromptSubmit": "start", "PostToolUse": "tool", "Stop": "end"}
"""Claude Code's hooks at which the agent hears its room, with the gateway's name for each."""
_HOOK = """\
#!/bin/sh
# Written by `forgebot guard install`, and removed by `forgebot guard uninstall`.
{command} check || exit
if [ -x "$0.before-forgebot" ]; then exec "$0.before-forgebot" "$@"; fi
"""


class Unreachable(ForgebotError):
    """The gateway does not answer. Work goes on unchecked, since a laptop is often away."""


@dataclass(frozen=True)
class GuardSettings:
    """What a clone's guard needs to ask its room: the gateway, a secret and the agent's name."""

    url: str
    secret: str
    agent: str


class Clone:
    """A git clone on a person's machine, with the guard's files in it."""

    def __init__(self, start: Path) -> None:
        self.top = start
        self.top = Path(self._git("rev-parse", "--show-toplevel").rstrip("\n"))
        self._link_file = self._path("--git-common-dir") / "forgebot-guard.json"
        self.away_file = self._link_file.with_suffix(".away")
        self._claude_file = self.top / ".claude/settings.local.json"

    def _git(self, *arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=self.top, capture_output=True)
        if done.returncode:
            raise ForgebotError(os.fsdecode(done.stderr).strip())
        return os.fsdecode(done.stdout)

    def _path(self, *question: str) -> Path:
        return (self.top / self._git("rev-parse", *question).rstrip("\n")).resolve()

    def staged(self) -> list[str]:
        """List the staged paths. In a merge, only those that differ from both sides count."""
        changed = ("diff", "--cached", "--name-only", "--no-renames", "-z")
        paths = set(self._git(*changed).split("\0"))
        if self._path("--git-path", "MERGE_HEAD").exists():
            paths &= set(self._git(*changed, "MERGE_HEAD", "--").split("\0"))
        return sorted(paths - {""})

    def within(self, path: Path) -> str | None:
        """Return a path relative to the clone's top, or None if it lies outside."""
        real, top = path.resolve(), self.top.resolve()
        return real.relative_to(top).as_posix() if real.is_relative_to(top) else None

    def link(self) -> GuardSettings:
        try:
            return GuardSettings(**json.loads(self._link_file.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise ForgebotError("this clone has no guard. Run `forgebot guard install`.") from None

    def install(self, link: GuardSettings, *, claude: bool) -> list[str]:
        """Save the guard's settings and install its hooks. Returns lines to show the person."""
        settings = self._claude_settings() if claude else {}
        descriptor = os.open(self._link_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with open(descriptor, "w") as file:
            json.dump(asdict(link), file)
        self.away_file.unlink(missing_ok=True)
        # Without -P, a folder called forgebot in the clone would be run instead.
        python = f"{shlex.quote(sys.executable)} -P"
        command = f"{python} {_COMMAND}"
        said = [self._install_hook(command)]
        if claude:
            check = [{"type": "command", "command": f"{command} claude-hook"}]
            listen = [{"type": "command", "command": f"{python} {_NEWS_COMMAND}"}]
            ours = {event: {"hooks": listen} for event in MOMENTS}
            checking = {"PreToolUse": {"matcher": _EDITING_TOOLS, "hooks": check}}
            for event, entry in (ours | checking).items():
                settings.setdefault("hooks", {}).setdefault(event, []).append(entry)
            self._claude_file.parent.mkdir(exist_ok=True)
            self._write_claude_settings(settings)
            self._exclude(f"/{self._claude_file.relative_to(self.top)}")
            said.append(f"Claude Code checks each edit, and hears the room: {self._claude_file}")
        return said

    def _install_hook(self, command: str) -> str:
        hook = self._path("--git-path", "hooks") / "pre-commit"
        if not hook.is_relative_to(self._link_file.parent):
            # Other clones, or the repository itself, may share that folder.
            return f"core.hooksPath is set, so add this line to {hook} yourself: {command} check"
        if os.path.lexists(hook) and not _is_ours(hook):
            if os.path.lexists(earlier := hook.with_name("pre-commit.before-forgebot")):
                raise ForgebotError(f"{hook} and {earlier} both exist. Remove one of them.")
            hook.rename(earlier)
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(_HOOK.format(command=command))
        hook.chmod(0o755)
        return f"Git checks each commit: {hook}"

    def uninstall(self) -> None:
        if self._claude_file.exists():
            self._write_claude_settings(self._claude_settings())
        if _is_ours(hook := self._path("--git-path", "hooks") / "pre-commit"):
            hook.unlink()
            if os.path.lexists(earlier := hook.with_name("pre-commit.before-forgebot")):
                earlier.rename(hook)
        self._link_file.unlink(missing_ok=True)
        self.away_file.unlink(missing_ok=True)

    def _claude_settings(self) -> dict[str, Any]:
        """Read Claude Code's settings for this clone, leaving out our own hooks."""
        try:
            text = self._claude_file.read_bytes() if self._claude_file.exists() else b""
            settings: dict[str, Any] = json.loads(text.strip() or b"{}")
            hooks = settings.get("hooks", {})
            for event in hooks.keys() & {"PreToolUse", *MOMENTS}:
                hooks[event][:] = [each for each in hooks[event] if not _runs_guard(each)]
                if not hooks[event]:
                    del hooks[event]
        except (ValueError, AttributeError, TypeError) as error:
            problem = f"{self._claude_file} is not valid settings ({error})"
            raise ForgebotError(f"{problem}. Mend it, or give --no-claude.") from None
        return settings

    def _write_claude_settings(self, settings: dict[str, Any]) -> None:
        text = json.dumps(settings, indent=2, ensure_ascii=False)
        self._claude_file.write_text(f"{text}\n", encoding="utf-8")

    def _exclude(self, pattern: str) -> None:
        file = self._path("--git-path", "info/exclude")
        if pattern.encode() not in (file.read_bytes() if file.exists() else b""):
            file.parent.mkdir(exist_ok=True)
            with file.open("a") as lines:
                lines.write(f"\n{pattern}\n")


def _runs_guard(entry: object) -> bool:
    return any(command in json.dumps(entry) for command in (_COMMAND, _NEWS_COMMAND))


def _is_ours(hook: Path) -> bool:
    return hook.is_file() and _HOOK.splitlines()[1].encode() in hook.read_bytes()


def ask(link: GuardSettings, paths: list[str], agent: str | None = None) -> dict[str, Any]:
    """Ask the gateway which of `paths` other members hold."""
    return call(link, "check", "blocked", PATIENCE_SECONDS, paths=paths, agent=agent)


def call(
    link: GuardSettings, route: str, expected: str, seconds: float, **given: Any
) -> dict[str, Any]:
    """Post to one of the room's routes in the agent's name. Its answer has the key `expected`."""
    named = next(filter(None, map(os.environ.get, AGENT_VARIABLES)), link.agent)
    given["agent"] = agent = given.get("agent") or named
    body = json.dumps(given, ensure_ascii=False).encode(errors="replace")
    headers = {"Authorization": f"Bearer {link.secret}"}
    try:
        response = _post(f"{link.url}/v1/room/{route}", body, headers, seconds)
        answer: dict[str, Any] = response.json()
    except TimeoutError:
        raise Unreachable(f"no gateway answers at {link.url} in {seconds:g} seconds") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise Unreachable(f"no gateway answers at {link.url} ({error})") from None
    if response.status_code == 401:
        raise ForgebotError(
            "the guard's secret opens no room. It may be cut short, or revoked. Run `forgebot "
            "guard install` with a current one, or `forgebot guard uninstall`."
        )
    if not (response.is_success and isinstance(answer, dict) and expected in answer):
        raise Unreachable(f"{link.url} answered {response.status_code}")
    return answer | {"agent": agent}


def _post(url: str, body: bytes, headers: dict[str, str], seconds: float) -> httpx.Response:
    """Post, or raise TimeoutError. httpx limits each step alone, and a name's lookup not at all."""
    outcome: Future[httpx.Response] = Future()
    verify = tls()

    def post() -> None:
        try:
            outcome.set_result(
                httpx.post(url, content=body, headers=headers, timeout=seconds, verify=verify)
            )
        except Exception as error:
            outcome.set_exception(error)

    # An executor's thread would keep the process from ending.
    threading.Thread(target=post, daemon=True).start()
    return outcome.result(seconds)


def objections(answer: dict[str, Any]) -> list[str]:
    """Put the gateway's answer into lines for the agent. No lines means that it may go on."""
    if answer["status"] == "paused":
        return [f"The room {answer['room']} is paused.", "Next: wait_for_update until it resumes."]
    lines = [f"{each['path']} is held by {each['holder']}." for each in answer["blocked"][:50]]
    who = f"You are {answer['agent']}" if answer["agent"] else "You gave no name"
    advice = [
        "Next: call request_handoff for it, and leave it alone until it is released.",
        f"{who}. If you are the holder, set FORGEBOT_AGENT to that name.",
    ]
    return lines + advice if lines else []
