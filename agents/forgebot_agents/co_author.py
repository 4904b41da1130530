"""Makes git name the requester as co-author of the commits that are made in a workspace.

Git has one folder of hooks, and a repository may move or fill it at any time. So the run's
environment points git at a folder of ours, whose hooks each call the repository's own. Programs
that install hooks must not see that, so a `git` on the PATH hides it from the commands they use.
"""

import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from forgebot_agents.environment import with_git_settings

HOOKS = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "sendemail-validate"),
    *("pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit"),
    *("pre-rebase", "post-rewrite", "post-checkout", "post-merge", "pre-push", "pre-auto-gc"),
    *("reference-transaction", "post-index-change"),
    *("pre-receive", "update", "post-receive", "post-update"),
)

_SWITCH_OFF = 'export "GIT_CONFIG_KEY_${FORGEBOT_HOOKS_AT:-999}=forgebot.unused"'

_HOOK = r"""
credit() {
    # A project's tests may make repositories of their own inside the workspace.
    state=$("$git" rev-parse --absolute-git-dir)
    case $state/ in "$(cd "$FORGEBOT_HOOKS_FOR" && pwd -P)"/.git/*) ;; *) return ;; esac
    # A rebase or a cherry-pick replays a commit without telling its hooks who wrote it.
    [ -e "$state/CHERRY_PICK_HEAD" ] && return
    [ -z "$GIT_AUTHOR_EMAIL" ] && [ -d "$state/rebase-merge" ] && return
    author=$("$git" var GIT_AUTHOR_IDENT) committer=$("$git" var GIT_COMMITTER_IDENT)
    author=${author#*<} committer=${committer#*<}
    [ "${author%>*}" = "${committer%>*}" ] || return
    # Without an editor, a line such as "#7: Mend it" is no comment.
    [ "$GIT_EDITOR" = : ] && comments=core.commentChar=$(printf '\001') || comments=forgebot.unused
    # A squash joins messages that each have the line.
    message=$(LC_ALL=C grep -aivxF -e "$trailer" -- "$1")
    # An empty message must still abort the commit.
    [ -n "$(printf '%s\n' "$message" | "$git" -c "$comments" stripspace -s)" ] || return
    message=$(printf '%s\n' "$message" | "$git" -c "$comments" interpret-trailers \
        --no-divider --where end --if-exists add --if-missing add --trailer "$trailer") &&
        printf '%s\n' "$message" >"$1"
}

name=${0##*/}
own=$("$git" rev-parse --git-path "hooks/$name")
# `--no-verify` skips commit-msg, and an editor may undo what prepare-commit-msg wrote.
case $name in
prepare-commit-msg)
    if [ -x "$own" ]; then "$own" "$@" || exit; fi
    credit "$1"
    exit 0 ;;
commit-msg) credit "$1" ;;
esac
if [ -x "$own" ]; then exec "$own" "$@"; fi
"""

# git-lfs installs its hooks during `git add`, too.
_GIT = f"""
is_value=
for word do
    if [ -n "$is_value" ]; then is_value=; continue; fi
    case $word in
    -C | -c | --git-dir | --work-tree | --namespace) is_value=1 ;;
    -*) ;;
    config | rev-parse | lfs | add) {_SWITCH_OFF}; break ;;
    *) break ;;
    esac
done
exec "$git" "$@"
"""


def install(scratch: Path, co_author: str, search_path: str, fallback_git: str) -> None:
    """Write the hooks that credit `co_author`, which is `Name <address>`. No process is started."""
    folder = _folder(scratch)
    (folder / "bin").mkdir(parents=True)
    git = shutil.which("git", path=search_path) or fallback_git
    start = f"#!/bin/sh\ngit={shlex.quote(git)}\n"
    trailer = shlex.quote(f"Co-authored-by: {co_author}")
    scripts = {"hook": f"{start}trailer={trailer}\n{_SWITCH_OFF}\n{_HOOK}", "bin/git": start + _GIT}
    for name, text in scripts.items():
        (folder / name).write_text(text, encoding="utf-8")
        (folder / name).chmod(0o700)
    for name in HOOKS:
        (folder / name).symlink_to("hook")
    quoted = re.sub(r'["\\]', r"\\\g<0>", str(folder))
    (folder / "config").write_text(f'[core]\nhooksPath = "{quoted}"\n', encoding="utf-8")


def with_hooks(env: Mapping[str, str], scratch: Path, workspace: Path) -> dict[str, str]:
    """Switch the installed hooks on for the workspace, its submodules and its worktrees.

    Other repositories, such as those that a project's tests make, are left alone.
    """
    folder, pattern = _folder(scratch), re.sub(r"[*?\[\\]", r"\\\g<0>", str(workspace))
    setting = f"includeIf.gitdir:{pattern}/.path", str(folder / "config")

    return with_git_settings(env, [setting]) | {
        "FORGEBOT_HOOKS_AT": env.get("GIT_CONFIG_COUNT") or "0",
        "FORGEBOT_HOOKS_FOR": str(workspace),
        "PATH": f"{folder / 'bin'}:{env['PATH']}",
    }


def _folder(scratch: Path) -> Path:
    return scratch / ".hooks"
