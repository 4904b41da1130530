"""Keeping builds on a host, and copying them without following a link."""

import time
from pathlib import Path

from forgebot_agents.chores.locked_workspace import WorkspaceRef
from forgebot_agents.environments import files
from forgebot_agents.environments.store import Build, Store
from forgebot_agents.storage import WorkspacePaths


def fill(folder, contents):
    for name, content in contents.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(content) if isinstance(content, Path) else path.write_text(content)
    return folder


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_only_what_setup_added_is_kept_and_no_link_is_followed(tmp_path):
    outside = fill(tmp_path / "outside", {"kept": "mine"})
    built = fill(tmp_path / "built", {".git/HEAD": "", "src/a": "", "lib/kept": "", "doc/b": ""})
    before = files.tree_of(built)
    (built / "lib/kept").unlink()
    (built / "lib").rmdir()
    fill(built, {".git/hooks/x": "", "src/a.o": "", "deps/one": "", "lib": outside, "out": outside})
    made = sorted(map(str, files.keep_only_new(built, before)))
    assert made == ["deps", "out", "src/a.o"]
    assert sorted(path.name for path in built.iterdir()) == ["deps", "out", "src"]
    assert listing(outside) == ["kept"]


async def test_a_copy_is_private_and_never_goes_through_a_link(tmp_path):
    outside = fill(tmp_path / "outside", {"kept": "mine"})
    made = {"deps/one": "1", "out": outside, "src/a.o": "", "taken": "built"}
    workspace = fill(tmp_path / "build/workspace", made)
    home = fill(tmp_path / "build/home", {".cache/tool/x": "", ".local/y": "", "go/mod/z": ""})
    (home / ".cache/one").hardlink_to(workspace / "deps/one")
    (home / "go").chmod(0o555)
    await files.copy([workspace, home], staging := tmp_path / "staging")

    own = fill(tmp_path / "own", {"src": outside, "taken": "the branch's"})
    own_home = fill(tmp_path / "home", {".cache/old": "", ".local": outside})
    assert not files.place(
        staging / "workspace", map(Path, ["deps", "out", "src/a.o", "taken"]), own
    )
    files.merge(staging / "home", own_home)
    assert listing(outside) == ["kept"]
    assert (own / "out").readlink() == outside
    assert (own / "taken").read_text() == "the branch's"
    assert listing(own_home) == [".cache/old", ".cache/one", ".cache/tool/x", "go/mod/z"]
    (own / "deps/one").write_text("damaged")
    assert (own_home / ".cache/one").read_text() == "damaged"  # It takes its disk only once.
    assert (workspace / "deps/one").read_text() == "1"


def test_a_host_keeps_one_good_build_and_the_latest_failure(tmp_path):
    store = Store(paths := WorkspacePaths(tmp_path, WorkspaceRef("w", "repo", True).checkout))

    def publish(name, state, error="", age=0):
        at = time.time() - age
        build = Build(name=name, state=state, commit="c1", at=at, seconds=1, error=error)
        store.publish(build, "log")
        return build

    first = publish("first", "a", age=9000)
    fill(store.folder, {"killed/workspace/half": ""})
    publish("old failure", "b", "It failed.", age=700)
    assert store.find("b", "c1") is None
    failure = publish("failure", "b", "It failed.", age=5)
    assert [store.find("a", "c2"), store.find("b", "c1")] == [first, failure]
    assert store.find("b", "c2") is None
    assert Store(paths, ("pypi.org",)).find("b", "c1") is None
    assert sorted(path.name for path in store.folder.iterdir()) == ["failure", "first"]
    with store.holding(first):
        second = publish("second", "b", age=1)
        assert store.builds() == [second, first]
    assert store.remove_all(but={"second"})
    assert store.builds() == [second]
