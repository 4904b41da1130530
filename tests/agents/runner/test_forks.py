from pathlib import Path

import pytest

from forgebot_agents import wire
from forgebot_agents.workspace.trusted import instructs_agents
from tests.agents.runner.rig import BRANCH, git

PULL = "refs/pull/7/head"
FORK = {"source_ref": PULL, "trusted_branch": "trunk"}


@pytest.fixture
def hostile(world):
    world.origin.commit({"CLAUDE.md": "ours\n", ".codex/config.toml": "ours\n", "AGENTS.md": "a\n"})
    changes = {
        "CLAUDE.md": "theirs\n",
        "AGENTS.md": None,
        ".mcp.json": "theirs\n",
        "deep/[x] y/.claude/settings.json": "theirs\n",
        "elsewhere/config.toml": "theirs\n",
        ".codex": Path("elsewhere"),
        "code.txt": "fork\n",
    }
    return world.origin.commit(changes, to=PULL)


def assert_trusted(folder):
    assert (folder / "CLAUDE.md").read_text() == "ours\n"
    assert (folder / "AGENTS.md").read_text() == "a\n"
    assert (folder / ".codex/config.toml").read_text() == "ours\n"
    assert (folder / "elsewhere/config.toml").read_text() == "theirs\n"
    assert not (folder / ".mcp.json").exists()
    assert not list(folder.rglob("settings.json"))


def test_nothing_newer_than_the_requested_commit_is_checked_out(world):
    seen = world.origin.commit({"code.txt": "seen\n"}, to=PULL)
    newer = world.origin.commit({"code.txt": "sneaked in\n"}, to=PULL)
    assert world.visit(source_ref=PULL, commit=seen) == wire.Prepared(head=seen)
    assert world.visit(source_ref=PULL, commit=newer) == wire.Prepared(head=newer)
    assert world.visit(source_ref=PULL, commit=seen).head == seen


def test_a_requested_commit_that_is_gone_is_not_replaced_by_another(world):
    world.origin.commit({"code.txt": "other\n"}, to=PULL)
    failed = world.start({"source_ref": PULL, "commit": "1" * 40}).event(wire.PreparationFailed)
    assert f"commit {'1' * 40}, which {PULL} no longer has" in failed.detail


def test_agents_settings_come_from_the_trusted_branch_and_are_never_committed(world, hostile):
    script = "echo fixed >code.txt; git add -A; git commit -qam Fix; git push -q"
    assert "'CLAUDE.md'" in world.visit(script, **FORK).remark
    assert_trusted(world.workspace)
    assert world.origin.git("diff", "--name-only", hostile, BRANCH) == "code.txt"


def test_the_swap_survives_the_agents_resets_and_stashes(world, hostile):
    script = "echo x >code.txt; git stash -qu; git reset -q --hard; git clean -qfd; git checkout ."
    world.visit(script, **FORK)
    assert_trusted(world.workspace)


def test_the_swap_is_renewed_when_the_fork_moves_and_undone_when_it_is_trusted(world, hostile):
    world.visit("echo note >>CLAUDE.md", **FORK)
    head = world.origin.commit({"CLAUDE.md": "worse\n", "GEMINI.md": "theirs\n"}, to=PULL)
    prepared = world.visit(**FORK)
    assert prepared.head == head
    assert_trusted(world.workspace)
    assert not (world.workspace / "GEMINI.md").exists()
    assert ".git/forgebot-edits" in prepared.remark
    assert (world.workspace / ".git/forgebot-edits/CLAUDE.md").read_text() == "ours\nnote\n"

    assert world.visit(source_ref=PULL) == wire.Prepared(head=head)
    assert (world.workspace / "CLAUDE.md").read_text() == "worse\n"
    assert (world.workspace / ".codex").is_symlink()
    assert git(world.workspace, "status", "--short", "--ignored") == ""


def test_a_file_that_a_trusted_link_leads_to_is_trusted_too(world):
    world.origin.commit({"CLAUDE.md": Path("docs/guide.md"), "docs/guide.md": "ours\n"})
    world.origin.commit({"docs/guide.md": "theirs\n"}, to=PULL)
    assert world.start(FORK).ask("cat CLAUDE.md; git status --short") == "ours"


def test_a_folder_that_the_fork_made_into_a_link_stays_one(world):
    world.origin.commit({"lib/AGENTS.md": "ours\n"})
    world.origin.commit({"lib": Path("src"), "src/AGENTS.md": "theirs\n"}, to=PULL)
    assert world.start(FORK).ask("readlink lib; cat lib/* || true; git status --short") == "src"


def test_a_fork_is_refused_without_the_sandbox(world, hostile):
    assert world.start(FORK, sandbox=False).event(wire.PreparationFailed).step == "sandbox"


def test_a_fork_is_refused_when_the_trusted_branch_is_missing(world, hostile):
    failed = world.start({**FORK, "trusted_branch": "gone"}).event(wire.PreparationFailed)
    assert "`gone`, which origin lacks" in failed.detail


@pytest.mark.parametrize(
    "path",
    [
        ".claude/settings.local.json",
        ".pi/extensions/x.js",
        ".gemini",
        ".agents/skills/x/SKILL.md",
        "opencode.jsonc",
        "src/CLAUDE.local.md",
        "AGENTS.override.md",
        "claude.md",
    ],
)
def test_files_that_instruct_agents(path):
    assert instructs_agents(path)


@pytest.mark.parametrize("path", ["api.pi/x", ".pip/x", "docs/MY_AGENTS.md", "CLAUDE.mdx"])
def test_files_that_do_not(path):
    assert not instructs_agents(path)
