"""`forgebot demo`: an issue, the bot's pull request and its review, on a throwaway forge."""

import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from forgebot.errors import ForgebotError
from forgebot.ops.demo import narration, programs, sample, services
from forgebot.ops.demo.gitea import Gitea
from forgebot.ops.demo.narration import say
from forgebot.ops.demo.sample import Sample
from forgebot.ops.demo.services import STAND_IN, Layout
from forgebot_agents.profiles import BUILT_IN

_PERMITS = """\
{agent} will run as you, with its approval prompts off, using your login and spending your quota
on one small fix and one review. Each run is sealed: of your home it sees only its own program,
settings and login, and it reaches only its provider and the hosts that you allow in the thread."""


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
            say("Cleaning up.")


def _tour(stack: ExitStack, cache: Path, agent: str | None, once: bool) -> None:
    packages = [programs.GITEA, programs.BUBBLEWRAP]
    if not programs.are_installed(packages, cache):
        say("Installing Gitea and bubblewrap from conda-forge. This takes a while, but only once.")
    installed = programs.install(packages, cache)
    layout = Layout(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="forgebot-"))))
    path = _path_with_sandbox(installed / "bwrap", layout.folder / "bin")
    if path is None and agent:
        raise ForgebotError("the sandbox needs user namespaces, which this system refuses")
    if path is None:
        say("This system refuses user namespaces, so the stand-in runs without the sandbox.")

    say("Starting Gitea, and creating a repository with a failing test.")
    gitea = stack.enter_context(Gitea(installed / "gitea"))
    made = sample.create(gitea)
    gitea.create_webhook(made.repo, f"{layout.url}/webhooks/demo", secret=layout.webhook_secret)
    name = agent or STAND_IN
    services.write_config(layout, gitea.url, made.bot, made.person, name, sandbox=bool(path))

    say("Starting forgebot. Here the agent shares your account; on a server it has its own.")
    home = Path.home() if agent else layout.folder / "home"
    home.mkdir(exist_ok=True)
    stack.enter_context(services.tidying(home))
    checks = [
        stack.enter_context(services.bridge(layout, path or os.environ["PATH"], home)),
        stack.enter_context(services.gateway(layout)),
    ]

    def pause() -> None:
        time.sleep(0.5)
        for check in checks:
            check()

    if not agent:
        say("The agent is a stand-in script, not a model. `--agent claude` uses your real one.")
    issue, pull = _show_a_fix(gitea, made, pause)
    is_reviewed = _show_a_review(gitea, made, pull, pause)
    if once:
        if not is_reviewed:
            raise ForgebotError("the pull request was not reviewed")
        say("\nWithout --once the demo stays up, so that you can look around and ask for more.")
        return
    say(_invitation(gitea, made, layout, issue, pull))
    while True:
        pause()


def _show_a_fix(gitea: Gitea, made: Sample, pause: Callable[[], None]) -> tuple[int, int]:
    """Mention the bot in a new issue. Return its number, and that of the bot's pull request."""
    issue = gitea.create_issue(made.person, made.repo, sample.TITLE, sample.MENTION)
    say(f"\n1. An issue mentions the bot: {issue['html_url']}")
    narration.quote(made.person.login, sample.MENTION)
    narration.follow(gitea, made.repo, issue["number"], made.bot.login, pause)
    pulls = gitea.api("GET", f"/repos/{made.repo}/pulls")
    if not pulls:
        raise ForgebotError("the run ended without a pull request")
    return issue["number"], pulls[0]["number"]


def _show_a_review(gitea: Gitea, made: Sample, pull: int, pause: Callable[[], None]) -> bool:
    """Ask for a review of the pull request, and return whether one was posted."""
    say(f"\n2. Its pull request gets a review: {gitea.url}/{made.repo}/pulls/{pull}")
    gitea.comment(made.person, made.repo, pull, sample.REVIEW)
    narration.quote(made.person.login, sample.REVIEW)
    narration.follow(gitea, made.repo, pull, made.bot.login, pause)
    return narration.review(gitea, made.repo, pull, made.bot.login)


def _invitation(gitea: Gitea, made: Sample, layout: Layout, issue: int, pull: int) -> str:
    program = [sys.executable, "-m", "forgebot"]
    if (script := Path(sys.executable).with_name("forgebot")).exists():
        program = [str(script)]
    attach = shlex.join([*program, "-c", str(layout.config), "attach", f"{made.repo}#{issue}"])
    return f"""
3. Your turn. Where to watch:
  The thread       {gitea.url}/{made.repo}/pulls/{pull}
                   Sign in as {made.person.login} with the password {gitea.password}
  The status page  {layout.url}
                   Sign in with the token {layout.admin_token}
  A terminal       {attach}
                   It joins the live run, or else opens a shell in the workspace.
                   Comments wait while that shell is open: `exit` and then `f` close it.

What to write on the pull request:
  @bot /apply F1       commits the suggestion of the first finding
  @bot /review         reviews what is new, and says which findings are fixed
  @bot run the tests   is a task in your own words, which also works in a new issue
  @bot /help           lists the commands

Ctrl-C ends the demo and removes its data."""


def _require_tools(agent: str | None) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise ForgebotError("the demo needs the `demo` extra: pip install '.[demo]'")
    if agent and agent not in BUILT_IN:
        raise ForgebotError(f"--agent takes one of {', '.join(BUILT_IN)}")
    for program in ("git", "nsenter", *(BUILT_IN[agent].command[:1] if agent else ())):
        if shutil.which(program) is None:
            raise ForgebotError(f"{program} is not installed, or not on your PATH")


def _ask_permission(agent: str, confirmed: bool) -> None:
    say(_PERMITS.format(agent=agent))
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
