"""The hooks that credit a run's requester, with real git."""

import os
import subprocess

import pytest

from forgebot_agents import co_author
from forgebot_agents.environment import with_git_settings

CREDIT = "Co-authored-by: alice <alice@noreply.test>"
AS_BOB = "--author='Bob <bob@x.test>'"


@pytest.fixture
def sh(tmp_path):
    workspace, scratch = tmp_path / "work [1]", tmp_path / 'it\'s "here"'
    workspace.mkdir()
    base = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_EDITOR": "true"}
    env = with_git_settings(base, [("user.name", "bot"), ("user.email", "bot@x.test")])
    co_author.install(scratch, "alice <alice@noreply.test>", env["PATH"], "git")
    hooked = co_author.with_hooks(env, scratch, workspace)

    def run(script, *, earlier=False):
        change = 'change() { echo "${2:-$1}" >$1; git add $1; }\n'
        options = {"cwd": workspace, "env": env if earlier else hooked, "text": True}
        return subprocess.check_output(["sh", "-ec", change + script], **options).strip()

    run("git init -qb main; git commit -q --allow-empty -m First", earlier=True)
    return run


def last(sh, script):
    return sh(f"{{ {script}\n}} >&2; git log -1 --format=%B")


def test_each_way_to_commit_credits_once(sh):
    for script, message in (
        ("change a; git commit -qm One", "One"),
        ("git commit -q --amend --no-edit", "One"),
        ("git commit -q --amend", "One"),
        ("change b; PATH=${PATH#*:} git commit -qnm 'fix: two'", "fix: two"),
        ("change c; git commit -qm '#7 Three' -m ---  -m More", "#7 Three\n\n---\n\nMore"),
        ("change d; GIT_EDITOR='echo Four >' git commit -q", "Four"),
        (f"change e; git commit -qm Five -m '{CREDIT.replace('authored', 'Authored')}'", "Five"),
        ("GIT_SEQUENCE_EDITOR='sed -i 2s/pick/squash/' git rebase -qi @~2", "Four\n\nFive"),
        ("git checkout -qb side @~; change f; git commit -qm Six; git merge -m Both main", "Both"),
        ("git worktree add -q ../w; git -C ../w commit --allow-empty -m Far; git merge w", "Far"),
    ):
        assert last(sh, script) == f"{message}\n\n{CREDIT}", script
    assert last(sh, "git revert --no-edit main").count(CREDIT) == 1
    assert sh("change g; git commit -qm '' || git commit -q || echo aborted") == "aborted"
    for other in ("../other", "target/tmp"):
        script = f"git init -q {other}; cd {other}; git commit -q --allow-empty -m Test"
        assert last(sh, script) == "Test"
    add = "git -c protocol.file.allow=always submodule add -q ../other"
    assert last(sh, f"{add}; cd other; git commit -q --allow-empty -m In") == f"In\n\n{CREDIT}"


def test_replayed_commits_and_other_peoples_stay_as_they_are(sh):
    history = f"""
        git checkout -qb topic; change a; git commit -qm Earlier
        change b; git commit -qm Clean {AS_BOB}; change c; git commit -qm Conflicting {AS_BOB}
        git checkout -q main; change c other; git commit -qm Base; git checkout -q topic
    """
    sh(history, earlier=True)
    sh("git rebase main || { change c both; git rebase --continue; }; git commit --amend")
    sh("git checkout -qb picked main; git cherry-pick topic~2 topic~1")
    assert sh("git log --format=%B main..topic").split() == ["Conflicting", "Clean", "Earlier"]
    assert sh("git log --format=%B main..picked").split() == ["Clean", "Earlier"]


@pytest.mark.parametrize("folder", [".git/hooks", ".husky"])
def test_the_repositorys_own_hooks_run_and_can_be_installed(sh, folder):
    assert sh("git config core.hooksPath || echo unset") == "unset"
    if folder == ".husky":
        sh("mkdir .husky; git config core.hooksPath .husky")
    assert sh("git -C . rev-parse --git-path hooks") == folder
    sh(f"""
        hook() {{ printf '#!/bin/sh\\n%s\\n' "$2" >{folder}/$1; chmod +x {folder}/$1; }}
        hook pre-commit '! test -e bad'
        hook prepare-commit-msg 'sed -i "1s/^/[T-1] /" "$1"'
        hook pre-push 'echo "$1" $(wc -l) >pushed'
    """)
    assert last(sh, "mkdir sub; cd sub; change a; git commit -qm A") == f"[T-1] A\n\n{CREDIT}"
    assert sh("change bad; git commit -qm B || echo refused") == "refused"
    assert sh("git init -q --bare ../r; git push -q ../r main; cat pushed") == "../r 1"
