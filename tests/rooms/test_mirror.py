"""Which paths a push changes, with real git and a real Gitea."""

import base64
import os
import subprocess
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from forgebot.errors import ForgebotError
from forgebot.features.rooms import changes
from forgebot.forges.base import GitAccess
from forgebot.mirrors.mirror import Mirror
from forgebot.proxy.push import Update


def changed_paths(folder, remotes, default_branch, updates, pack):
    with closing(Mirror(folder, "repo", lambda: remotes, pack, 40)) as mirror:
        return mirror.inspect(lambda _: changes.changed_paths(mirror, default_branch, updates))


def test_a_push_is_blamed_only_for_what_it_changes_itself(site, installed, tmp_path):
    alice, clone = site.create_user("alice"), tmp_path / "clone"
    project = site.create_repo(alice, private=True)
    who = {
        f"GIT_{a}_{b}": "a@example.org" for a in ("AUTHOR", "COMMITTER") for b in ("NAME", "EMAIL")
    }
    env = installed.env(HOME=str(tmp_path), **who)
    subprocess.run(
        ["git", "clone", "-q", site.clone_url(project, alice), clone], env=env, check=True
    )
    token = base64.b64encode(f"{alice.login}:{alice.token}".encode()).decode()
    remotes = {"origin": GitAccess(f"{site.url}/{project.name}.git", f"Basic {token}")}

    def sh(script):
        return subprocess.check_output(
            ["bash", "-ec", script], cwd=clone, env=env, text=True
        ).strip()

    def changed(script, old="0" * 40, sent="HEAD\n^origin/main"):
        sh(f"{script}; printf '{sent}\n' | git pack-objects -q --revs --thin --stdout >../pack")
        update = Update("refs/heads/work", False, old, sh("git rev-parse HEAD"))
        with (tmp_path / "pack").open("rb") as pack:
            return changed_paths(tmp_path / "mirror", remotes, "main", [update], pack)

    save = "git add -A; git commit -qm change"
    sh(f"mkdir src; seq 2000 >src/big; seq 9 >held; {save}; git push -q; git checkout -qb work")
    script = f"echo 1 >>src/big; {save}; git mv held '移 动'; {save}"
    assert changed(script) == {"src/big", "held", "移 动"}
    assert changed(f"git mv '移 动' held; {save}") == {"src/big"}

    old = sh("git push -q origin work; git rev-parse HEAD")
    sh(f"git checkout -q main; echo 1 >>held; {save}; git push -q; git checkout -q work")
    assert changed(f"git merge -q --no-edit main; touch mine; {save}", old) == {"mine"}
    # Git sends all history when it does not know the tip of the forge's branch.
    assert changed("git rebase -q main", old, sent="HEAD") == {"mine"}
    assert changed(f"chmod +x held; {save}", old) == {"mine", "held"}

    assert token not in (tmp_path / "mirror/git/config").read_text()
    (tmp_path / "pack").write_bytes(b"PACK cut")
    with (tmp_path / "pack").open("rb") as pack, pytest.raises(ForgebotError, match="damaged"):
        changed_paths(tmp_path / "mirror", remotes, "main", [], pack)


@pytest.fixture
def hotfix(tmp_path):
    """Checks a push that builds on a commit which the forge has, but on none of its branches."""
    script = """
        git init -qb main clone; cd clone; git config user.name A; git config user.email a@b.org
        save() { git add -A; git commit -qm change; }
        touch base; save; git checkout -q --detach; seq 2000 >theirs; save
        git update-ref refs/pull/1/head HEAD; git update-server-info
        echo 1 >>theirs; touch mine; save; git rev-parse HEAD
        printf 'HEAD\\n^HEAD~\\n' | git pack-objects -q --revs --thin --stdout >../pack
    """
    env = {"PATH": os.environ["PATH"]}
    new = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    update = Update("refs/heads/work", False, "0" * 40, new.strip())
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path / "clone")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def check():
            remotes = {
                "origin": GitAccess(f"http://127.0.0.1:{server.server_port}/.git", "Basic x")
            }
            with (tmp_path / "pack").open("rb") as pack:
                return changed_paths(tmp_path / "mirror", remotes, "main", [update], pack)

        yield check
        server.shutdown()


def test_a_push_may_build_on_a_tag_or_a_pull_requests_commits(hotfix):
    assert hotfix() == {"theirs", "mine"}
