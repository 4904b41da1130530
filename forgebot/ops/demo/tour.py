"""`forgebot demo`: one mention, from the comment to the pull request."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from forgebot.errors import ForgebotError
from forgebot.ops.demo import programs, sample, services
from forgebot.ops.demo.gitea import Gitea
from forgebot.ops.demo.services import STAND_IN, Check, Layout
from forgebot.runs.posting import is_status
from forgebot_agents.profiles import BUILT_IN

_PERMITS = """\
{agent} will run as you, with its approval prompts off, using your login and spending your quota.
The run is sealed: of your home it sees only its own program, settings and login, and it reaches
only its provider and the hosts that you allow in the thread."""


def run(cache: Path, agent: str | None, *, once: bool, confirmed: bool) -> None:
    """Run the demo, and clean up however it ends."""
    _require_tools(agent)
    if agent:
        _ask_permission(agent, confirmed)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        try:
            _tour(stack, cache, agent, once)
        except KeyboardInterrupt:
            if once:
                raise
        finally:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            _say("Cleaning up.")


def _tour(stack: ExitStack, cache: Path, agent: str | None, once: bool) -> None:
    _say(f"Installing Gitea and bubblewrap from conda-forge into {cache} (only the first time).")
    installed = programs.install([programs.GITEA, programs.BUBBLEWRAP], cache)
    layout = Layout(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="forgebot-"))))
    path = _path_with_sandbox(installed / "bwrap", layout.folder / "bin")
    if path is None and agent:
        raise ForgebotError("the sandbox needs user namespaces, which this system refuses")
    if path is None:
        _say("This system refuses user namespaces, so the stand-in runs without the sandbox.")

    _say("Starting Gitea, and creating a repository with a failing test.")
    gitea = stack.enter_context(Gitea(installed / "gitea"))
    made = sample.create(gitea)
    gitea.create_webhook(made.repo, f"{layout.url}/webhooks/demo", secret=layout.webhook_secret)
    name = agent or STAND_IN
    services.write_config(layout, gitea.url, made.bot, made.person, name, sandbox=bool(path))

    _say("Starting the bridge and the gateway. Here they share your account: no separation.")
    home = Path.home() if agent else layout.folder / "home"
    home.mkdir(exist_ok=True)
    stack.enter_context(services.tidying(home))
    checks = [
        stack.enter_context(services.bridge(layout, path or os.environ["PATH"], home)),
        stack.enter_context(services.gateway(layout)),
    ]
    if not agent:
        _say("The agent is a stand-in script, not a model. `--agent claude` uses your real one.")

    issue = gitea.create_issue(made.person, made.repo, "A discount is wrong", sample.MENTION)
    _say(f"Posted on {issue['html_url']}: {sample.MENTION}")
    _follow(gitea, made, issue["number"], checks)
    pulls = gitea.api("GET", f"/repos/{made.repo}/pulls")
    if not pulls:
        raise ForgebotError("the run ended without a pull request")
    _say(f"\nPull request: {pulls[0]['html_url']}")
    if not once:
        _say(f"Sign in at {gitea.url}/user/login as {made.person.login} / {gitea.password}")
        _say(f"The gateway is at {layout.url}, and its admin token is {layout.admin_token}")
        _say("Mention @bot on any issue there. Ctrl-C ends the demo and removes its data.")
        while True:
            _wait(1, checks)


def _wait(seconds: float, checks: list[Check]) -> None:
    time.sleep(seconds)
    for check in checks:
        check()


def _follow(gitea: Gitea, made: sample.Sample, number: int, checks: list[Check]) -> None:
    """Print what a person would see in the thread, until the run has ended."""
    shown: set[str] = set()
    while True:
        comments = gitea.api("GET", f"/repos/{made.repo}/issues/{number}/comments")
        bodies = sorted((comment["body"] for comment in comments), key=is_status)
        for body in bodies:
            text = body.partition("\n")[0] if is_status(body) else body.rpartition("\n\n")[0]
            if text not in shown:
                shown.add(text)
                plain = re.sub(r"\*+|[\x00-\x09\x0b-\x1f\x7f-\x9f]", "", text)
                _say("  bot: " + re.sub(r"\n+", "\n       ", plain))
        statuses = filter(is_status, bodies)
        if any(re.search(r"\*\*(Done|Failed|Cancelled|Waiting)", body) for body in statuses):
            return
        _wait(0.5, checks)


def _require_tools(agent: str | None) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise ForgebotError("the demo needs the `demo` extra: pip install '.[demo]'")
    if agent and agent not in BUILT_IN:
        raise ForgebotError(f"--agent takes one of {', '.join(BUILT_IN)}")
    for program in ("git", "nsenter", *(BUILT_IN[agent].command[:1] if agent else ())):
        if shutil.which(program) is None:
            raise ForgebotError(f"{program} is not installed, or not on your PATH")


def _ask_permission(agent: str, confirmed: bool) -> None:
    _say(_PERMITS.format(agent=agent))
    if confirmed:
        return
    if not sys.stdin.isatty() or input("Go on? [y/N] ").strip().lower() not in ("y", "yes"):
        raise ForgebotError("not confirmed; answer y, or pass --yes")


def _path_with_sandbox(own: Path, folder: Path) -> str | None:
    """Return a PATH that leads to a working bubblewrap, or None if there is none.

    The system's comes first, as some systems grant namespaces only to that one.
    """
    for bwrap in filter(None, (shutil.which("bwrap"), str(own))):
        probe = [bwrap, "--unshare-user", "--unshare-pid", "--unshare-net"]
        probe += ["--dev-bind", "/", "/", "true"]
        if subprocess.run(probe, capture_output=True).returncode == 0:
            folder.mkdir()
            (folder / "bwrap").symlink_to(bwrap)
            return f"{folder}:{os.environ['PATH']}"
    return None


def _say(text: str) -> None:
    print(text, flush=True)
