import shutil

import pytest

from forgebot_agents import wire
from tests.agents.runner.rig import BRANCH, Origin, git
from tests.support.waiting import until

COMMIT = "echo mine >mine.txt; git add mine.txt; git commit -qm Mine"
PUSH = f"{COMMIT}; git push -q"


def current(world):
    return git(world.workspace, "symbolic-ref", "HEAD").removeprefix("refs/heads/")


def test_a_workspace_borrows_the_whole_history_and_stores_no_token(world):
    head = world.origin.commit({"code.txt": "two\n"})
    world.origin.git("tag", "v1", "trunk~")
    run = world.start()
    script = "git rev-parse --is-shallow-repository; git describe --tags; git count-objects"
    assert run.ask(script) == f"false\nv1-1-g{head[:7]}\n0 objects, 0 kilobytes"
    assert run.ask("git status -sb; git remote get-url origin").split("\n") == [
        f"## {BRANCH}",
        run.launch.checkout.remote,
    ]
    run.ask(f"{COMMIT}; git push -q origin HEAD")
    assert world.origin.git("rev-parse", f"{BRANCH}~") == head
    token = run.launch.agent_token.encode()
    assert not [p for p in world.data.rglob("*") if p.is_file() and token in p.read_bytes()]


def test_an_untouched_branch_follows_the_default_branch(world):
    world.visit()
    head = world.origin.commit({"code.txt": "two\n"})
    assert world.visit() == wire.Prepared(head=head)
    assert (world.workspace / "code.txt").read_text() == "two\n"
    assert git(world.workspace, "rev-parse", "trunk", "origin/HEAD").split() == [head, head]


def test_new_commits_arrive_beside_uncommitted_work(world):
    world.visit(f"{PUSH}; echo draft >README; touch new.txt")
    head = world.origin.commit({"code.txt": "two\n"}, to=BRANCH, onto=BRANCH)
    prepared = world.visit("git pull -q")
    assert prepared.head == head
    assert git(world.workspace, "status", "--short") == "M README\n?? new.txt"
    assert "'README'" in prepared.remark
    assert "'new.txt'" in prepared.remark


@pytest.mark.parametrize("name", ["code.txt", "untracked.txt"])
def test_a_commit_that_would_overwrite_uncommitted_work_waits(world, name):
    before = world.visit(f"echo draft >{name}")
    world.origin.commit({name: "theirs\n"})
    prepared = world.visit()
    assert prepared.head == before.head
    assert "could not be moved to `origin/trunk`" in prepared.remark
    assert (world.workspace / name).read_text() == "draft\n"


def test_unpushed_commits_are_kept_and_divergence_is_told(world):
    world.visit(f"{PUSH}; git commit -q --allow-empty -m Unpushed")
    mine = git(world.workspace, "rev-parse", "HEAD")
    assert "1 commit not yet pushed" in world.visit().remark
    world.origin.commit({"a": "a"}, to=BRANCH, onto=BRANCH)
    prepared = world.visit()
    assert prepared.head == mine
    assert "diverged, with 1 commit only here and 1 commit only there" in prepared.remark


def test_a_force_push_is_followed_when_nothing_here_is_unpushed(world):
    world.visit(PUSH)
    old = world.origin.git("rev-parse", BRANCH)
    new = world.origin.commit({"rewritten": "yes"}, to=BRANCH, onto="trunk")
    prepared = world.visit()
    assert prepared.head == new
    assert "force-pushed" in prepared.remark
    assert old in prepared.remark
    assert git(world.workspace, "for-each-ref", "--points-at", old)
    assert git(world.workspace, "status", "--short") == ""


@pytest.mark.parametrize("work", ["git commit -q --allow-empty -m Unpushed", "echo x >mine.txt"])
def test_a_force_push_never_displaces_work(world, work):
    world.visit(f"{PUSH}; {work}")
    mine = git(world.workspace, "rev-parse", "HEAD")
    world.origin.commit({"rewritten": "yes"}, to=BRANCH, onto="trunk")
    prepared = world.visit()
    assert prepared.head == mine
    assert "was force-pushed" in prepared.remark


def test_a_deleted_branch_keeps_its_commits_and_can_be_pushed_again(world):
    world.visit(PUSH)
    mine = world.origin.git("rev-parse", BRANCH)
    world.origin.git("branch", "-D", BRANCH)
    assert "deleted on origin" in world.visit("git push -q").remark
    assert world.origin.git("rev-parse", BRANCH) == mine


def test_a_merged_and_deleted_branch_moves_on_with_the_default_branch(world):
    world.visit(PUSH)
    head = world.origin.commit({"later": "yes"}, onto=BRANCH)
    world.origin.git("branch", "-D", BRANCH)
    assert world.visit().head == head


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("git switch -qc aside", "`aside` is checked out"),
        ("git switch -q --detach", "HEAD is detached"),
        ("git rebase -q --root --exec false || true", "A rebase is in progress"),
    ],
)
def test_the_agent_finds_things_as_it_left_them(world, script, told):
    world.visit(f"{COMMIT}; {script}")
    before = git(world.workspace, "status", "--short", "--branch", "--no-ahead-behind")
    head = git(world.workspace, "rev-parse", "HEAD")
    world.origin.commit({"code.txt": "two\n"})
    prepared = world.visit()
    assert told in prepared.remark
    assert prepared.head == head
    assert git(world.workspace, "status", "--short", "--branch", "--no-ahead-behind") == before


def test_the_threads_branch_can_change_once_the_tree_is_clean(world):
    world.visit(f"{COMMIT}; echo draft >README")
    topic = world.origin.commit({"topic.txt": "x"}, to="topic")
    assert "This thread's branch is `topic`" in world.visit("git stash -q", branch="topic").remark
    assert world.visit(branch="topic").head == topic
    assert current(world) == "topic"
    assert git(world.workspace, "status", "--short") == ""
    assert git(world.workspace, "log", "-1", "--format=%s", BRANCH) == "Mine"


def test_only_a_higher_generation_starts_afresh(unprivileged_world):
    world = unprivileged_world
    deep = "mkdir -p $TMPDIR/" + "d/" * 1100
    world.visit(f"{COMMIT}; mkdir -p a/b; touch a/b/c; chmod 0 a/b a; {deep}", generation=1)
    world.visit("test -e mine.txt", generation=0)
    assert world.visit("test ! -e mine.txt -a ! -e a", generation=2).remark == ""


@pytest.mark.parametrize("name", ["-x", "@", "a.b/#1+(é),'$(y)'\"`z`", "trunk", "origin/trunk"])
def test_any_branch_name_works(world, name):
    head = world.origin.commit({"a": "1"}, to=name)
    assert world.visit(branch=name) == wire.Prepared(head=head)
    head = world.origin.commit({"a": "2"}, to=name)
    assert world.visit(PUSH, branch=name) == wire.Prepared(head=head)
    assert world.origin.git("rev-parse", f"refs/heads/{name}~") == head


@pytest.mark.parametrize("name", ["topic.lock", "topic//x"])
def test_a_name_that_git_refuses_is_refused(world, name):
    failed = world.start({"branch": name}).event(wire.PreparationFailed)
    assert failed.detail == f"Git does not accept '{name}' as the name of a branch."


def test_an_empty_repository_is_told_and_a_commit_made_in_it_is_kept(empty_world):
    prepared = empty_world.visit(COMMIT)
    assert prepared.head is None
    assert "push a first commit to `trunk`" in prepared.notice
    head = git(empty_world.workspace, "rev-parse", BRANCH)
    assert empty_world.visit().head == head


def test_an_empty_workspace_catches_up_with_the_first_commit(empty_world):
    empty_world.visit()
    assert empty_world.visit().head is None
    head = empty_world.origin.commit({"README": "new\n"})
    assert empty_world.visit("test -e README") == wire.Prepared(head=head)


def test_a_sha256_repository_works(world):
    head = Origin(world, "alice/modern", "--object-format=sha256").commit({"a": "1"})
    remote = f"{world.gateway.url}/git/alice/modern.git"
    assert world.visit(PUSH, remote=remote).head == head


def test_what_a_kill_leaves_is_cleared(world):
    world.visit("touch .git/index.lock .git/HEAD.lock")
    (world.data / "caches/widgets/refs/heads/trunk.lock").touch()
    head = world.origin.commit({"code.txt": "two\n"})
    assert world.visit(COMMIT) == wire.Prepared(head=head)


def test_finish_cuts_a_slow_clone_short_and_the_next_run_recovers(world):
    world.gateway.git_is_open.clear()
    run = world.start()
    until(lambda: world.gateway.git_requests and world.workspace.exists())
    run.finish()
    assert run.events == [wire.Hello(surveys=True)]
    world.gateway.git_is_open.set()
    for half_made in (world.workspace / ".git", world.data / "caches/widgets/objects"):
        half_made.mkdir(exist_ok=True)
    assert world.visit("test -e README").remark == ""


def test_a_lost_cache_or_record_loses_no_work(world):
    world.visit(COMMIT)
    for folder in ("caches", "records"):
        shutil.rmtree(world.data / folder)
    assert "1 commit" in world.visit("git fsck; test -e mine.txt").remark


def test_a_damaged_workspace_is_left_for_the_agent_to_repair(world):
    world.visit("echo draft >README; echo garbage >.git/index")
    assert "Repair it first" in world.visit("grep -q draft README; rm -rf .git").remark
    assert "made afresh" in world.visit("git status").remark
    [old] = world.data.glob("workspaces/thread-7.broken-*/README")
    assert old.read_text() == "draft\n"


def test_two_runners_never_share_a_workspace(world):
    first = world.start()
    first.ask("echo first >mark")
    second = world.start()
    second.expect("Waiting for the last run")
    assert second.events == [wire.Hello(surveys=True)]
    first.finish()
    assert second.ask("cat mark") == "first"


def test_threads_that_start_together_share_one_cache(world):
    runs = [world.start({"workspace": f"thread-{number}"}) for number in range(3)]
    heads = {run.event(wire.Prepared).head for run in runs}
    assert heads == {world.origin.git("rev-parse", "trunk")}
    assert sum("Cloning" in run.screen for run in runs) == 1


def test_a_passing_fault_of_the_forge_is_waited_out(world):
    world.gateway.git_failures = 1
    assert world.visit().head


def test_a_refused_fetch_is_reported(world):
    run = world.start({"remote": f"{world.gateway.url}/git/alice/forbidden.git"})
    assert run.exit_status() == 1
    assert run.events[-1].step == "checkout"
    assert "not in read_repos" in run.events[-1].detail


def test_a_workspace_name_cannot_lead_elsewhere(world):
    assert "folder" in world.start({"workspace": "../.."}).event(wire.PreparationFailed).detail


def test_commits_that_the_checkout_takes_in_are_not_reported_as_unseen(world):
    world.visit(PUSH)
    theirs = world.origin.commit({"theirs.txt": "x"}, to=BRANCH, onto=BRANCH)
    visit = world.visit()
    assert (visit.head, visit.unseen) == (theirs, ())


def test_commits_that_the_branch_has_never_had_are_reported(world):
    world.visit(f"{PUSH}; git commit -q --amend -m Reworded")
    assert world.visit().unseen == ()
    theirs = world.origin.commit({"theirs.txt": "x"}, to=BRANCH, onto=BRANCH)
    assert world.visit().unseen == (theirs,)
    assert world.visit("git pull -q --no-rebase --no-edit").unseen == (theirs,)
    assert world.visit().unseen == ()
