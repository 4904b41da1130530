"""Names the state of a table's `inputs`, in a commit or in a working tree.

The same files give the same name in both. Only files that git tracks count.
"""

import hashlib
from collections.abc import Mapping

from forgebot_agents import environment, wire
from forgebot_agents.workspace.git import Git


async def at_commit(git: Git, commit: str, table: wire.Environment, launch: wire.Launch) -> str:
    """Return the state of the inputs in a commit."""
    empty_tree = hashlib.new("sha1" if len(commit) == 40 else "sha256", b"tree 0\0").hexdigest()
    options = ("-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none")
    fields = (await git("diff-tree", *options, empty_tree, commit, *_globs(table))).split("\0")
    rows = zip(fields[::2], fields[1::2], strict=False)
    return _name({path: row.split()[3] for row, path in rows}, table, launch)


async def in_workspace(git: Git, table: wire.Environment, launch: wire.Launch) -> str:
    """Return the state of the inputs as they are now, with uncommitted changes."""
    listing = await git("ls-files", "-z", "-t", "--stage", "--modified", *_globs(table))
    blobs = {}
    for row, _, path in (each.partition("\t") for each in listing.split("\0") if each):
        tag, _, blobs[path], _ = row.split()
        if tag == "C":  # A changed file is listed a second time.
            blobs[path] = (await git.try_run("hash-object", "--no-filters", "--", path)).output
    return _name({path: blob.strip() for path, blob in blobs.items() if blob}, table, launch)


def _globs(table: wire.Environment) -> list[str]:
    # The file itself is left out, or a change to its other tables would cost a build.
    return ["--", *(f":(glob){each}" for each in table.inputs), ":(exclude).forgebot.toml"]


def _name(blobs: Mapping[str, str], table: wire.Environment, launch: wire.Launch) -> str:
    """Digest the files with all else that decides what `setup` makes."""
    env = launch.build.env if launch.build else {}
    variables = sorted(each for each in env.items() if each[0] not in environment.PROXIES)
    files = sorted(blobs.items()) if table.inputs else []
    parts = (table.setup, table.path, launch.sealed, variables, files)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
