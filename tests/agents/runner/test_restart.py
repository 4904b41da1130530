"""Where a run starts: its base, its branch's name, and what follows a merge or a close."""

import os
import signal

import pytest

from forgebot_agents import wire
from tests.agents.runner.rig import BRANCH, git
from tests.support.waiting import until

NEXT = f"{BRANCH}-2"
SPARES = (f"{BRANCH}-3", f"{BRANCH}-4")
URL = "https://git.example.invalid/alice/widgets/pulls/8"


def commit(name, text=None):
    return f"echo {text or name} >{name}; git add {name}; git commit -qm {name}"


PROPOSE = f"{commit('first')}; {commit('second')}; git push -q"


def end(world, how, *, delete=False):
    """Merge or close the pull request as a forge would, and return the next run's checkout."""
    origin = world.origin
    head = origin.git("rev-parse", BRANCH)
    origin.git("update-ref", "refs/pull/8/head", head)
    origin.commit({"elsewhere": "x"}, onto="trunk")
    git(origin.clone, "fetch", "-q", origin.bare, BRANCH)
    steps = {
        "merge": [("merge", "-q", "--no-edit", head)],
        "squash": [("merge", "-q", "--squash", head), ("commit", "-qm", "Squashed")],
        "rebase": [("cherry-pick", f"HEAD..{head}")],
        "close": [],
    }
    for step in steps[how]:
        git(origin.clone, *step)
    origin.commit({})
    if delete:
        origin.git("branch", "-D", BRANCH)
    pull = wire.EndedPull(
        url=URL, branch=BRANCH, ref="refs/pull/8/head", commit=head, is_merged=how != "close"
    )
    return {"branch": NEXT, "spare_branches": SPARES, "is_new_branch": True, "ended": (pull,)}


def own_commits(world):
    return git(world.workspace, "log", "--format=%s", "origin/trunk..").split()


def branches(world):
    return git(world.workspace, "branch", "--format=%(refname:short)").split()


def kept(world, prepared):
    [name] = [name for name in branches(world) if name.startswith("forgebot-kept/")]
    assert f"`{name}`" in prepared.notice
    # Retention would remove a workspace whose commits these refs reach.
    assert git(world.workspace, "rev-list", name, "--not", "--remotes", "--glob=refs/forgebot/*")
    return name


@pytest.mark.parametrize(
    ("how", "delete"), [("merge", False), ("squash", True), ("rebase", False), ("close", True)]
)
def test_only_unpushed_work_follows_to_the_new_branch(world, how, delete):
    late = "printf '\\0\\1' >binary; git add binary; git commit -qm late --author='Ann <a@b.c>'"
    world.visit(f"{PROPOSE}; {late}; echo draft >README; echo note >untracked")
    checkout = end(world, how, delete=delete)
    prepared = world.visit(**checkout)
    assert (prepared.branch, own_commits(world)) == (NEXT, ["late"])
    assert git(world.workspace, "log", "-1", "--format=%an %cn") == "Ann The Bot"
    assert git(world.workspace, "rev-parse", "HEAD~") == world.origin.git("rev-parse", "trunk")
    assert git(world.workspace, "status", "-sb") == f"## {NEXT}\n M README\n?? untracked"
    assert (world.workspace / "first").exists() == (how != "close")
    assert branches(world) == [NEXT, "trunk"]
    assert f"{URL} was {'closed' if how == 'close' else 'merged'}" in prepared.notice
    assert "(1 commit and uncommitted changes) was carried over" in prepared.notice
    assert prepared.notice in prepared.remark
    again = world.visit(**checkout | {"is_new_branch": False})
    assert (again.head, again.notice) == (prepared.head, "")


def test_work_that_conflicts_is_kept_under_a_name_with_whatever_was_in_the_way(world):
    staged = "echo staged >README; git add README; echo draft >README"
    hidden = "echo ignored >.git/info/exclude; echo mine | tee ignored >folder"
    world.visit(f"mkdir -p .git/info; {PROPOSE}; {commit('code.txt', 'mine')}; {staged}; {hidden}")
    checkout = end(world, "squash")
    head = world.origin.commit({"code.txt": "theirs\n", "ignored": "theirs", "folder/a": "a"})
    prepared = world.visit(**checkout)
    assert (prepared.head, git(world.workspace, "status", "-s")) == (head, "")
    name = kept(world, prepared)
    paths = (":code.txt", ":README", "^2:README", ":ignored", ":folder")
    found = [git(world.workspace, "show", name + path) for path in paths]
    assert found == ["mine", "draft", "staged", "mine", "mine"]


def test_commits_are_carried_even_if_the_uncommitted_changes_conflict(world):
    world.visit(f"{PROPOSE}; {commit('late')}; echo mine >code.txt")
    checkout = end(world, "squash")
    world.origin.commit({"code.txt": "theirs\n"})
    prepared = world.visit(**checkout)
    assert own_commits(world) == ["late"]
    assert git(world.workspace, "show", f"{kept(world, prepared)}:code.txt") == "mine"


@pytest.mark.parametrize(
    "script",
    [
        "echo mine >second; git commit -qa --amend -m Amended",
        f"{commit('second', 'mine')}; git rebase -q --root --exec false || true",
        f"{commit('second', 'mine')}; git switch -q trunk",
    ],
    ids=["amended", "amid a rebase", "not checked out"],
)
def test_rejected_work_does_not_come_back_in_another_form(world, script):
    world.visit(f"{PROPOSE}; {script}")
    prepared = world.visit(**end(world, "close"))
    assert prepared.head == world.origin.git("rev-parse", "trunk")
    assert git(world.workspace, "status").endswith("nothing to commit, working tree clean")
    assert git(world.workspace, "branch", "--show-current") == NEXT
    assert "+mine" in git(world.workspace, "log", "-p", kept(world, prepared))


def test_a_reopened_pull_request_goes_on(world):
    world.visit(PROPOSE)
    assert "Unpushed" not in world.visit(**end(world, "close")).notice
    assert world.visit().head == world.origin.git("rev-parse", BRANCH)
    assert git(world.workspace, "branch", "--show-current") == BRANCH


def test_commits_that_missed_the_merge_are_carried_and_named(world):
    world.visit(PROPOSE)
    checkout = end(world, "squash")
    world.visit(f"{commit('late')}; git push -q")
    assert "has 1 commit that the merge did not include" in world.visit(**checkout).notice
    assert own_commits(world) == ["late"]


def test_a_new_branch_that_repeats_the_merged_commits_is_left_too(world):
    world.visit(f"{PROPOSE}; git branch -m {NEXT}; {commit('late')}; git push -q origin HEAD")
    prepared = world.visit(**end(world, "squash"))
    assert (prepared.branch, own_commits(world)) == (SPARES[0], ["late"])
    assert f"holds commits of {URL}" in prepared.notice


def test_a_new_workspace_starts_afresh_although_the_forge_has_dropped_the_ref(world):
    world.origin.commit({"first": "1"}, to=BRANCH)
    checkout = end(world, "squash", delete=True)
    world.origin.git("update-ref", "-d", "refs/pull/8/head")
    prepared = world.visit(**checkout)
    assert prepared.head == world.origin.git("rev-parse", "trunk")
    assert prepared.notice == f"{URL} was merged, so work starts afresh from `trunk`, on `{NEXT}`."


def test_a_kill_while_the_files_are_replaced_loses_nothing(world):
    # The filter stops git when it has written some of the new files, and not the others.
    stall = "test -e .git/go || { touch .git/stalled; sleep 600; }; cat"
    world.visit(
        f"{PROPOSE}; {commit('late')}; echo draft >README; git config filter.stall.smudge '{stall}'"
        "; mkdir -p .git/info; echo 'middle filter=stall' >.git/info/attributes"
    )
    checkout = end(world, "close")
    world.origin.commit({"code.txt": "two\n", "middle": "m", "zebra": "z"})
    run = world.start(checkout)
    until((world.workspace / ".git/stalled").exists)
    os.kill(run.process.pid, signal.SIGKILL)
    run.exit_status()
    assert (world.workspace / "code.txt").read_text() == "two\n"
    assert not (world.workspace / "zebra").exists()
    (world.workspace / ".git/go").touch()
    assert "was carried over" in world.visit(**checkout).notice
    assert (own_commits(world), branches(world)) == (["late"], [NEXT, "trunk"])
    assert git(world.workspace, "status", "-s") == "M README"
    assert (world.workspace / "README").read_text() == "draft\n"


def test_a_named_base_is_followed_and_a_missing_one_is_told(world):
    named = {"base_branch": "develop", "base_named_by": "the issue's branch"}
    for _ in ("in a new workspace", "in an old one"):
        failed = world.start(named).event(wire.PreparationFailed)
        assert "`develop` does not exist. Create it, or change the issue's branch" in failed.detail
        assert world.visit(base_branch="develop").head == world.origin.git("rev-parse", "trunk")
    head = world.origin.commit({"a": "1"}, to="develop")
    assert world.visit(**named).head == head


def test_a_rewritten_base_is_followed_unless_work_stands_on_it(world):
    root = world.origin.git("rev-parse", "trunk")

    def rewrite(name):
        git(world.origin.clone, "checkout", "-q", "--detach", root)
        return world.origin.commit({name: name})

    rewrite("one")
    world.visit()
    head = rewrite("two")
    assert world.visit(commit("mine")).head == head
    rewrite("three")
    for _ in range(2):
        notice = world.visit().notice
        assert "rewritten" in notice
    world.visit(notice.split("`")[-2])
    assert (own_commits(world), world.visit().notice) == (["mine"], "")


@pytest.mark.parametrize(
    ("existing", "used", "told"),
    [
        (BRANCH, SPARES[0], "somebody else's"),
        (f"{BRANCH}/x", SPARES[0], f"beside the branch `{BRANCH}/x`"),
        ("forgebot", BRANCH, "Rename or delete"),
    ],
)
def test_a_name_that_is_taken_is_avoided_or_explained(world, existing, used, told):
    head = world.origin.git("rev-parse", "trunk")
    world.origin.commit({"theirs": "x"}, to=existing)
    prepared = world.visit(spare_branches=SPARES, is_new_branch=True)
    assert (prepared.branch, prepared.head) == (used, head)
    assert told in prepared.notice


def test_the_bots_own_branch_is_taken_up_by_a_new_workspace(world):
    world.visit(PROPOSE)
    prepared = world.visit(generation=1, spare_branches=SPARES, is_new_branch=True)
    assert (prepared.branch, prepared.head) == (BRANCH, world.origin.git("rev-parse", BRANCH))


def test_what_git_only_calls_changed_holds_no_update_back(world):
    world.origin.commit({"dos.txt": "a\r\n", "same.txt": "a\r\n", "large.bin": "no pointer"})
    world.origin.commit({".gitattributes": "*.txt text\n*.bin filter=lfs\n"})
    world.visit("touch dos.txt same.txt large.bin; chmod +x README; git status -s >.git/seen")
    assert (world.workspace / ".git/seen").read_text().split()[1::2] == [
        "README",
        "dos.txt",
        "large.bin",
        "same.txt",
    ]
    git(world.origin.clone, "add", "--renormalize", "dos.txt")
    head = world.origin.commit({"README": "new\n", "large.bin": None})
    prepared = world.visit("grep -q new README; test -x README -a ! -e large.bin")
    assert prepared.head == head
    assert ".txt" not in prepared.remark
