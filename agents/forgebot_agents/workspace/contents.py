"""What a checkout alone does not bring: submodules and LFS files. A failure is only a remark."""

from collections.abc import Callable

from forgebot_agents.workspace.git import GITLINK, Git
from forgebot_agents.workspace.status import listed

# The runner's git has hooks turned off, but the agent's `git push` needs the one that uploads.
INSTALL_HOOKS = 'git -c core.hooksPath="$(git rev-parse --absolute-git-dir)/hooks" lfs update'
FETCH_LFS = f"{INSTALL_HOOKS}; git lfs pull"
USES_LFS = ("grep", "--quiet", "--cached", "filter=lfs", "--", ":(glob)**/.gitattributes")


async def submodules(git: Git, leave: Callable[[str], bool], has_lfs: bool) -> list[str]:
    """Bring each submodule to its recorded commit, but for those to `leave` as they are."""
    entries = (await git("ls-files", "--stage", "-z")).split("\0")
    paths = [entry.partition("\t")[2] for entry in entries if entry.startswith(GITLINK)]
    await git.attempt("submodule", "--quiet", "sync", "--recursive")
    remarks = []
    for path in paths:
        if leave(path):
            continue
        options = ("--init", "--recursive", "--checkout", "--", f":(literal){path}")
        result = await git.attempt("submodule", "--quiet", "update", *options)
        if not result.ok:
            remarks.append(
                f"The submodule {listed([path])} could not be checked out. One on this forge must "
                f"be in `read_repos`. Git said: {_gist(result.complaint)}"
            )
    if has_lfs:
        script = f"if git grep -q --cached filter=lfs -- '*.gitattributes'; then {FETCH_LFS}; fi"
        result = await git.attempt("submodule", "--quiet", "foreach", "--recursive", script)
        if not result.ok:
            remarks.append(f"A submodule's LFS files are missing: {_gist(result.complaint)}")
    return remarks


async def large_files(git: Git, deleted: list[str], has_lfs: bool) -> list[str]:
    if not (await git.attempt(*USES_LFS)).ok:
        return []
    if not has_lfs:
        return ["This host has no git-lfs, so the repository's LFS files are only pointers."]
    # A pull leaves changed files alone, but would bring deleted ones back.
    spared = ["--exclude", ",".join(f"/{path}" for path in deleted)] if deleted else []
    result = await git.other("sh", "-c", f'{FETCH_LFS} "$@"', "sh", *spared)
    return [] if result.ok else [f"Some LFS files are only pointers: {_gist(result.complaint)}"]


def _gist(complaint: str) -> str:
    return " ".join(list(dict.fromkeys(complaint.splitlines()))[:3])
