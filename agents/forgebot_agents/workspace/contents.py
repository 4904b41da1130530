"""Fetches submodules and LFS files. A failure does not stop the run; the agent is told."""

from collections.abc import Callable

from forgebot_agents.workspace.git import GITLINK, Git
from forgebot_agents.workspace.status import listed

# The runner's git has hooks turned off, but the agent's `git push` needs the one that uploads.
INSTALL_HOOKS = 'git -c core.hooksPath="$(git rev-parse --absolute-git-dir)/hooks" lfs update'
FETCH_LFS = f"{INSTALL_HOOKS}; git lfs pull"
USES_LFS = ("grep", "--quiet", "--cached", "filter=lfs", "--", ":(glob)**/.gitattributes")


async def submodules(git: Git, leave: Callable[[str], bool], has_lfs: bool) -> list[str]:
    """Bring each submodule to its recorded commit, except those to `leave`, and return any
    problems.
    """
    entries = (await git("ls-files", "--stage", "-z")).split("\0")
    paths = [entry.partition("\t")[2] for entry in entries if entry.startswith(GITLINK)]
    await git.try_run("submodule", "--quiet", "sync", "--recursive")
    remarks = []
    for path in paths:
        if leave(path):
            continue
        options = ("--init", "--recursive", "--checkout", "--", f":(literal){path}")
        result = await git.try_run("submodule", "--quiet", "update", *options)
        if not result.ok:
            remarks.append(
                f"The submodule {listed([path])} could not be checked out. A private one on this "
                f"forge must be in `read_repos`. Git said: {_first_lines(result.stderr)}"
            )
    if has_lfs:
        script = f"if git grep -q --cached filter=lfs -- '*.gitattributes'; then {FETCH_LFS}; fi"
        result = await git.try_run("submodule", "--quiet", "foreach", "--recursive", script)
        if not result.ok:
            remarks.append(f"A submodule's LFS files are missing: {_first_lines(result.stderr)}")
    return remarks


async def large_files(git: Git, deleted: list[str], has_lfs: bool) -> list[str]:
    """Fetch the LFS files, except `deleted` ones, and return any problems."""
    if not (await git.try_run(*USES_LFS)).ok:
        return []
    if not has_lfs:
        return ["This host has no git-lfs, so the repository's LFS files are only pointers."]
    # A pull leaves changed files alone, but would bring deleted ones back.
    spared = ["--exclude", ",".join(f"/{path}" for path in deleted)] if deleted else []
    result = await git.run_program("sh", "-c", f'{FETCH_LFS} "$@"', "sh", *spared)
    return [] if result.ok else [f"Some LFS files are only pointers: {_first_lines(result.stderr)}"]


def _first_lines(stderr: str) -> str:
    return " ".join(list(dict.fromkeys(stderr.splitlines()))[:3])
