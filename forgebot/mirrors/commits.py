"""Makes a commit in a mirror, with no checkout, and packs it for a push. It blocks."""

import tempfile
from collections.abc import Mapping
from typing import NamedTuple

from forgebot.forges.model import Bot
from forgebot.mirrors.git import Git


class File(NamedTuple):
    """A file's mode and content."""

    mode: str
    content: bytes


class NewCommit(NamedTuple):
    """A commit's id, and a pack of the objects that its parent lacks."""

    id: str
    pack: bytes


def make(git: Git, parent: str, files: Mapping[str, File], message: str, bot: Bot) -> NewCommit:
    """Commit these files on top of `parent`, as the bot. No filter or attribute applies."""
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", bot.account.login), ("EMAIL", bot.email))
    }
    with tempfile.TemporaryDirectory(dir=git.folder, prefix="pushed-") as folder:
        git = git.with_env(GIT_INDEX_FILE=f"{folder}/index", **identity)
        git("read-tree", parent)
        for path, file in files.items():
            with tempfile.TemporaryFile(dir=folder) as content:
                content.write(file.content)
                blob = git("hash-object", "-w", "--stdin", feed=content).strip()
            git("update-index", "--add", "--cacheinfo", file.mode, blob, path)
        tree = git("write-tree").strip()
    commit = git("commit-tree", "-p", parent, tree, feed=[message]).strip()
    with git.stream(
        "pack-objects", "-q", "--revs", "--stdout", feed=[commit, f"^{parent}"]
    ) as pack:
        return NewCommit(commit, pack.read())
