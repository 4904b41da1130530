"""Copying a build, whether one process does it or several."""

import os

import pytest

from forgebot_agents import storage
from forgebot_agents.environments import files


def listing(top):
    def facts(path):
        found = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_text()
        return found.st_mode, found.st_mtime_ns, content, found.st_nlink

    walked = (top / folder / n for folder, *names in os.walk(top) for n in (*names[0], *names[1]))
    return {path.relative_to(top): facts(path) for path in walked}


@pytest.mark.parametrize("has_links", [False, True])
async def test_a_copy_is_exact_and_follows_no_link(tmp_path, has_links):
    build, outside = tmp_path / "build", tmp_path / "outside"
    outside.mkdir()
    for number in range(100):
        (package := build / f"workspace/node_modules/p{number}").mkdir(parents=True)
        (package / "index.js").write_text(str(number))
    (build / "home/empty").mkdir(parents=True)
    (build / "home/-away").symlink_to(outside)
    if has_links:
        (build / "home/cached").hardlink_to(package / "index.js")
    (build / "workspace/node_modules").chmod(0o555)

    await files.copy([build / "home", build / "workspace"], tmp_path / "copy")
    assert listing(tmp_path / "copy") == listing(build)
    for each in (build, tmp_path / "copy"):
        storage.remove(each)
