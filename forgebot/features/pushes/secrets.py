"""Searches a push for the secrets that its run was given."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, NamedTuple

from forgebot.errors import Refusal
from forgebot.http.bodies import MIB
from forgebot.masking import mask
from forgebot.mirrors.git import Git, GitFailed
from forgebot.mirrors.mirror import Mirror
from forgebot.proxy.logins import tokens_in
from forgebot.proxy.push import Update
from forgebot_agents.wire import TokenFingerprint

SHORTEST = 16
MOST_NAMED = 10

Secrets = Mapping[str, str]
"""What to call each secret, by its value."""


class Hit(NamedTuple):
    """A git object that holds a secret."""

    id: str
    kind: str
    value: str


def require_none(
    mirror: Mirror,
    updates: Sequence[Update],
    secrets: Secrets,
    bases: Iterable[str],
    logins: Sequence[TokenFingerprint] = (),
) -> None:
    """Raise `Refusal` if a push would publish a secret that none of the base branches holds.

    Every object in the pack is read, as all of them reach the forge. History is only needed to
    judge and name what that finds.
    """
    values = [value for value in secrets if len(value) >= SHORTEST]
    tips = [update.new for update in updates if not update.deletes]
    names = " ".join(update.ref for update in updates if not update.deletes)
    if any(v in names for v in values) or tokens_in(names.encode(errors="replace"), logins):
        raise Refusal("the branch's name holds a secret of this run. Push under another name")
    everything = ("--batch-all-objects", "--unordered")
    if not (hits := _search(mirror.pushed_only, values, *everything, logins=logins)):
        return
    secrets = {hit.value: "the agent's login" for hit in hits} | dict(secrets)
    values += {hit.value for hit in hits}
    listing = mirror.git("rev-list", "--objects", *tips, "--not", *mirror.on_forge())
    paths = {row.partition(" ")[0]: row.partition(" ")[2] for row in listing.split("\n")}
    # The forge's own objects are among the hits if the pack repeats them or builds on them.
    answers = mirror.forge_only("cat-file", "--batch-check", feed=(hit.id for hit in hits))
    unknown = {row.split()[0] for row in answers.splitlines() if row.endswith(" missing")}
    hits = [hit for hit in hits if hit.id in paths or hit.id in unknown]
    public = _held_by_base(mirror, {hit.value for hit in hits}, bases, tips) if hits else set()
    places = [
        f"{secrets[hit.value]} in {_place(hit, paths.get(hit.id))}"
        for hit in hits
        if hit.value not in public
    ]
    if places := sorted(set(places)):
        more = f" and {len(places) - MOST_NAMED} more" if len(places) > MOST_NAMED else ""
        found = mask(", ".join(places[:MOST_NAMED]), (f for v in values for f in _spellings(v)))
        raise Refusal(
            f"this would publish a secret: {found}{more}. Nothing was pushed. A later commit that "
            "deletes it is not enough: `git reset --soft` to the last pushed commit, take the "
            "secret out, stage that, commit again and push"
        )


def _held_by_base(
    mirror: Mirror, values: Iterable[str], bases: Iterable[str], tips: Sequence[str]
) -> set[str]:
    """Return the values that a base branch holds now, or held where the pushed work left it."""
    git, commits = mirror.git, set(filter(None, map(mirror.tip, bases)))
    commits |= {git.lookup("merge-base", base, tip) for base in commits for tip in tips}
    options = ("--objects", "--no-object-names", "--no-walk", "--stdin")
    objects = git("rev-list", *options, feed=filter(None, commits)).split()
    return {hit.value for hit in _search(git, values, feed=objects)}


def _place(hit: Hit, path: str | None) -> str:
    if hit.kind in ("commit", "tag"):
        return f"the message of {hit.kind} {hit.id[:10]}"
    if path is None:
        return f"the object {hit.id[:10]}"
    if hit.kind == "tree":
        return f"a file's name in {path}/" if path else "a file's name in the top folder"
    return path


def _spellings(value: str) -> set[str]:
    """Return a value as it is, with either kind of line ending, and as a JSON string has it."""
    plain = value.replace("\r\n", "\n")
    return {value, plain, plain.replace("\n", "\r\n"), json.dumps(value)[1:-1]}


def _search(
    git: Git,
    values: Iterable[str],
    *options: str,
    feed: Iterable[str] = (),
    logins: Sequence[TokenFingerprint] = (),
) -> list[Hit]:
    """Search the objects that `git cat-file --batch` prints."""
    wanted = {
        spelling.encode(errors="surrogateescape"): value
        for value in values
        for spelling in _spellings(value)
    }
    overlap, hits = max([1, *map(len, wanted), *(each.length for each in logins)]), list[Hit]()
    with git.stream("cat-file", "--batch", "--buffer", *options, feed=feed) as output:
        while (header := output.readline()).endswith(b"\n"):
            name, kind, *size = header.decode().split()
            if not size:
                raise GitFailed(f"git cat-file: {name} is {kind}")
            found = _search_object(output, int(size[0]), wanted, logins, overlap)
            hits += [Hit(name, kind, value) for value in found]
    return hits


def _search_object(
    output: IO[bytes],
    size: int,
    wanted: Mapping[bytes, str],
    logins: Sequence[TokenFingerprint],
    overlap: int,
) -> set[str]:
    """Read one object piece by piece, and return the values in it."""
    found, window = set[str](), b""
    while size and (piece := output.read(min(size, MIB))):
        size -= len(piece)
        window = window[-overlap:] + piece
        found.update(value for spelling, value in wanted.items() if spelling in window)
        found.update(token.decode(errors="surrogateescape") for token in tokens_in(window, logins))
    output.read(1)  # The newline that follows each object.
    return found
