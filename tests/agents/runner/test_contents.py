import hashlib

from forgebot_agents import wire
from tests.agents.runner.rig import BRANCH, Origin, git
from tests.agents.runner.test_restart import PROPOSE, end

TRACKED = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def large_file(world, content):
    """Store it on the forge, and give its pointer."""
    oid = hashlib.sha256(content).hexdigest()
    world.gateway.large_files[oid] = content
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


def add_submodules(world, commit, urls):
    for path in urls:
        git(world.origin.clone, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    text = "".join(f'[submodule "{p}"]\npath = {p}\nurl = {url}\n' for p, url in urls.items())
    (world.origin.clone / ".gitmodules").write_text(text)
    git(world.origin.clone, "add", ".gitmodules")
    world.origin.commit({})


def test_submodules_come_through_the_proxy_and_a_forbidden_one_is_a_remark(world):
    commit = Origin(world, "alice/lib").commit({**TRACKED, "a.bin": large_file(world, b"big")})
    urls = {
        "closed": "../forbidden.git",
        "relative": "../lib.git",
        "web": "https://git.example.invalid/alice/lib.git",
        "ssh": "git@git.example.invalid:alice/lib.git",
    }
    add_submodules(world, commit, urls)
    remark = world.visit().remark
    assert remark.startswith("The submodule 'closed' could not be checked out")
    assert "\n" not in remark
    for path in ("relative", "web", "ssh"):
        assert (world.workspace / path / "a.bin").read_bytes() == b"big"


def test_a_submodule_follows_its_commit_unless_it_holds_work(world):
    lib = Origin(world, "alice/lib")
    urls = {"idle": "../lib.git", "busy": "../lib.git"}
    add_submodules(world, lib.commit({"version": "1"}), urls)
    world.visit("cd busy; echo mine >version; git commit -qam Mine")
    add_submodules(world, lib.commit({"version": "2"}), urls)
    assert world.visit().remark == "Uncommitted changes were kept in 'busy'."
    assert (world.workspace / "idle/version").read_text() == "2"
    assert (world.workspace / "busy/version").read_text() == "mine\n"


def test_a_submodule_that_only_lags_or_has_untracked_files_follows(world):
    lib = Origin(world, "alice/lib")
    urls = {"lagging": "../lib.git", "built": "../lib.git"}
    add_submodules(world, lib.commit({"version": "1"}), urls)
    world.visit()
    add_submodules(world, lib.commit({"version": "2"}), urls)
    world.visit("git -C lagging checkout -q HEAD~; touch built/output")
    add_submodules(world, lib.commit({"version": "3"}), urls)
    assert "lagging" not in world.visit("test -e built/output").remark
    assert [(world.workspace / path / "version").read_text() for path in urls] == ["3", "3"]


def test_an_uncommitted_lfs_file_is_carried_past_a_merge_with_its_content(world):
    world.origin.commit({**TRACKED, "a.bin": large_file(world, b"first")})
    world.visit(f"{PROPOSE}; echo draft >a.bin")
    assert "carried over" in world.visit("grep -q draft a.bin", **end(world, "squash")).notice


def test_lfs_files_are_fetched_updated_and_pushed(world):
    first = large_file(world, b"first")
    head = world.origin.commit({**TRACKED, "a.bin": first, "b.bin": first, "c.bin": first})
    script = "grep -q first a.bin; echo draft >b.bin; rm c.bin"
    assert world.visit(script) == wire.Prepared(head=head)
    head = world.origin.commit({"a.bin": large_file(world, b"second")})
    script = "grep -q second a.bin; printf third >a.bin; git commit -qam Third; git push -q"
    assert world.visit(script).head == head
    assert (world.workspace / "b.bin").read_text() == "draft\n"
    assert not (world.workspace / "c.bin").exists()
    assert b"third" in world.gateway.large_files.values()
    assert world.origin.git("show", f"{BRANCH}:a.bin") == large_file(world, b"third").strip()


def test_a_missing_lfs_file_is_a_remark_and_is_tried_again(world):
    world.origin.commit({**TRACKED, "a.bin": large_file(world, b"late")})
    world.gateway.large_files.clear()
    assert "only pointers" in world.visit().remark
    large_file(world, b"late")
    assert world.visit("grep -q late a.bin").remark == ""


def test_without_git_lfs_the_agent_is_told(world):
    world.origin.commit({**TRACKED, "a.bin": large_file(world, b"big")})
    run = world.start(env={"PATH": "/nowhere"})
    assert "no git-lfs" in run.event(wire.Prepared).remark
