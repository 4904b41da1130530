"""Tools that read the checkout's git history, for an agent that has no shell.

Git's own options can write files, run programs and read outside the repository, so the agent
supplies only revisions, paths and search terms, and none of them can be taken for an option.
"""

import os
import subprocess
import tempfile

from forgebot_agents.tool.client import ToolError
from forgebot_agents.tool.mcp import Argument, Tool

GIT_SECONDS = 50
MAX_OUTPUT_BYTES = 16 * 1024 * 1024
NO_HELPERS = ("--no-ext-diff", "--no-textconv")


def log(
    revision: str = "HEAD", path: str = "", since: str = "", search: str = "", limit: int = 30
) -> str:
    """List commits, newest first."""
    options = [f"--max-count={limit}", "--date=iso", "--format=%h %ad %an%d%n    %s"]
    options += [f"--since={since}"] if since else []
    options += ["--regexp-ignore-case", "--fixed-strings", f"--grep={search}"] if search else []
    return _git("log", *options, _revision(revision), path=path)


def show(revision: str = "HEAD", path: str = "") -> str:
    """Return a commit with its changes."""
    return _git("show", *NO_HELPERS, "--stat", "--patch", _revision(revision), path=path)


def diff(base: str, head: str = "HEAD", path: str = "") -> str:
    """Return the changes of `head` since it left `base`."""
    # Unlike `git diff`, this never falls back to comparing two files outside the repository.
    options = ("-r", "--merge-base", "--find-renames", "--stat", "--patch", *NO_HELPERS)
    return _git("diff-tree", *options, _revision(base), _revision(head), path=path)


def files(revision: str = "HEAD", path: str = "") -> str:
    """List the files of a commit."""
    return _git("ls-tree", "-r", "--name-only", _revision(revision), path=path)


def read(path: str, revision: str = "HEAD") -> str:
    """Return a file as it is in a commit."""
    return _git("cat-file", "-p", f"{_revision(revision)}:{_relative(path)}")


def grep(pattern: str, revision: str = "HEAD", path: str = "") -> str:
    """Return the lines of a commit's files that match."""
    options = ("--line-number", "-I", "--extended-regexp", "-e", pattern)
    return _git("grep", *options, _revision(revision), path=path)


def _revision(text: str) -> str:
    if text.startswith("-"):
        raise ToolError(f"{text!r} is not a revision. These tools take none of git's options.")
    return text


def _relative(path: str) -> str:
    return os.path.relpath(path) if os.path.isabs(path) else path


def _git(*arguments: str, path: str = "") -> str:
    command = ["git", "-c", "core.quotePath=false", *arguments, "--", *filter(None, [path])]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                env=env,
                timeout=GIT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ToolError(f"Git took more than {GIT_SECONDS} s. Ask for less.") from None
        # A search that finds nothing fails without a word.
        if done.returncode and done.stderr:
            raise ToolError(done.stderr.decode(errors="replace").strip())
        if output.tell() > MAX_OUTPUT_BYTES:
            raise ToolError(f"The result is over {MAX_OUTPUT_BYTES >> 20} MiB. Name a path.")
        output.seek(0)
        return output.read().decode(errors="replace")


REVISION = Argument(str, "A commit, tag or branch, such as origin/main. Default: HEAD")
PATH = Argument(str, "Only this file or folder")
TOOLS = {
    "git_log": Tool(
        log,
        "List commits, newest first.",
        {
            "revision": Argument(str, "A commit, branch or range such as v1..HEAD. Default: HEAD"),
            "path": PATH,
            "since": Argument(str, "A date, or a time such as `3 days ago`"),
            "search": Argument(str, "Text that the commit's message contains"),
            "limit": Argument(int, "The most commits. Default: 30"),
        },
    ),
    "git_show": Tool(show, "Show a commit and its changes.", {"revision": REVISION, "path": PATH}),
    "git_diff": Tool(
        diff,
        "Show what `head` has changed since it left `base`, as a pull request does.",
        {"base": Argument(str, "Such as origin/main", True), "head": REVISION, "path": PATH},
    ),
    "git_files": Tool(files, "List the repository's files.", {"revision": REVISION, "path": PATH}),
    "git_read": Tool(
        read,
        "Read a file of the repository.",
        {"path": Argument(str, "From the repository's top", True), "revision": REVISION},
    ),
    "git_grep": Tool(
        grep,
        "Search the repository's files.",
        {
            "pattern": Argument(str, "An extended regular expression", True),
            "revision": REVISION,
            "path": PATH,
        },
    ),
}
