"""Parses the commands at the start of a `git push`, judges them and words a refusal. No I/O."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from forgebot.errors import Refusal
from forgebot.model.grant import OWN_NAMESPACE

MAX_COMMAND_BYTES = 1024 * 1024
_FLUSH = b"0000"
_LONGEST_BAND = 990
_OID = rb"(?:[0-9a-f]{40}|[0-9a-f]{64})"
_SHALLOW = re.compile(rb"shallow %s\n?" % _OID)
_COMMAND = re.compile(rb"(%s) (%s) ([^\x00-\x20\x7f]+)(?:\x00([ -~]*))?\n?" % (_OID, _OID))
_FUNNY = re.compile(r"\.\.|//|/\.|\.lock(/|$)|[/.]$|@\{|[~^:?*\[\\]")


@dataclass(frozen=True)
class Update:
    """One ref that a push moves or deletes."""

    ref: str
    deletes: bool
    old: str = field(default="", compare=False)
    new: str = field(default="", compare=False)


@dataclass(frozen=True)
class Push:
    """The commands of a push, and the capabilities that git asked for."""

    updates: tuple[Update, ...]
    capabilities: frozenset[str]
    length: int = field(default=0, compare=False)
    """The length of the commands in bytes. The pack follows them."""


def parse(start: bytes) -> Push | None:
    """Parse a push's commands, or return None if more bytes are needed.

    Whatever git would not send is refused.
    """
    updates: list[Update] = []
    capabilities: list[str] = []
    position = 0
    while len(header := start[position : position + 4]) == 4:
        if header == _FLUSH:
            return Push(tuple(updates), frozenset(capabilities), position + len(_FLUSH))
        length = int(header, 16) if re.fullmatch(rb"[0-9a-f]{4}", header) else 0
        if length <= 4 or position + length > MAX_COMMAND_BYTES:
            raise Refusal(
                "This is not a push that the gateway understands, or it has too many refs."
            )
        line = start[position + 4 : position + length]
        if len(line) < length - 4:
            break
        position += length
        if command := _COMMAND.fullmatch(line):
            old, new, ref = (part.decode(errors="surrogateescape") for part in command.groups()[:3])
            updates.append(Update(ref, not new.strip("0"), old, new))
            capabilities += (command[4] or b"").decode().split()
        elif not _SHALLOW.fullmatch(line):
            raise Refusal("Only plain pushes are allowed; signed ones are not.")
    return None


def commands(ref: str, old: str, new: str) -> bytes:
    """Write the start of a push that moves one ref, as git would."""
    capabilities = "report-status side-band-64k" + " object-format=sha256" * (len(new) == 64)
    return _packet(f"{old} {new} {ref}\0 {capabilities}".encode()) + _FLUSH


def objections(
    push: Push, may_push: Callable[[str], bool], default_branch: str, allowed: Sequence[str]
) -> dict[str, str]:
    """Return why each ref is refused, or nothing if the push is allowed.

    One objection refuses all refs, as the pack is not taken apart.
    """

    def objection(update: Update) -> str | None:
        branch = update.ref.removeprefix("refs/heads/")
        if "push-options" in push.capabilities:
            return "push options are not allowed"
        if update.ref.startswith("refs/tags/"):
            return "a run may not push tags"
        if branch == default_branch:
            return "a run may not push to the default branch; open a pull request"
        if branch == update.ref or _FUNNY.search(branch) or not may_push(branch):
            return f"this run may push only to {', '.join(allowed)}"
        if update.deletes and not branch.startswith(OWN_NAMESPACE):
            return f"a run may delete only its own branches under {OWN_NAMESPACE}"
        return None

    found = [(update.ref, objection(update)) for update in push.updates]
    if not any(reason for _, reason in found):
        return {}
    return {ref: reason or "another ref of this push was refused" for ref, reason in found}


def report(push: Push, reasons: dict[str, str]) -> bytes:
    """Build an answer from which git prints each reason. A 403 would hide them."""
    lines = ["unpack ok\n", *(f"ng {ref} {reason}\n" for ref, reason in reasons.items())]
    status = b"".join(_packet(line.encode(errors="surrogateescape")) for line in lines) + _FLUSH
    if not push.capabilities & {"side-band", "side-band-64k"}:
        return status
    starts = range(0, len(status), _LONGEST_BAND)
    return b"".join(_packet(b"\x01" + status[at : at + _LONGEST_BAND]) for at in starts) + _FLUSH


def _packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)
