"""Works out what an allowed user's text asks of the bot. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from forgebot.forges.model import Bot, Line, Place, Remark, Written
from forgebot.intake import mentions, quote_headers
from forgebot.intake.cleaning import clean
from forgebot.intake.mentions import Mention, Reading
from forgebot.model.phrases import Gist

EXCERPT = 200
LONGEST_TEXT = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Ask:
    """What a comment or review asks of the bot, and where the answer belongs."""

    mention: Mention | None
    may_steer: bool
    """Whether the text can count as a reply to the bot even with no mention."""
    reading: Reading
    """What was found in the part of it that addresses the bot."""
    gist: Gist | None
    mentioned_before: bool
    text: str
    place: Place
    remark: Remark
    """The comment that gets the reaction."""


def spellings(bot: Bot) -> list[str]:
    return [bot.handle, bot.account.login]


def may_mention(event: Written, bot: Bot) -> bool:
    parts = (event.remark, *event.remark.notes)
    return any(mentions.may_mention(part.text, spellings(bot)) for part in parts)


def excerpt(text: str, handle: str) -> str:
    """Return, as one short line, the part of a text in which the handle first occurs."""
    found = re.search(f"[@＠]{re.escape(handle)}", text, re.IGNORECASE)
    start = max(found.start() - EXCERPT // 4, 0) if found else 0
    words = " ".join(text[start : start + EXCERPT].split())
    return "…" * (start > 0) + words + "…" * (len(text) > start + EXCERPT)


def size(event: Written) -> int:
    return sum(len(part.text) for part in (event.remark, *event.remark.notes))


def understand(event: Written, bot: Bot) -> Ask:
    """Read a comment or review, with its inline notes, for a mention or a reply."""
    remark, names = event.remark, spellings(bot)
    readings = _read_parts(remark, names)
    asking, reading = _asking(readings)
    mention = reading.mention
    is_task = event.subject.place.kind != "pull" or remark.verdict == "request_changes"
    if mention and reading.asks_for_review and not is_task:
        mention = Mention(mention.agent, "review")
    on_own_pull = event.subject.author.id == bot.account.id
    # A poll may first see a review after it changed, and the thread must then be told.
    is_first_sight = not (event.edit and event.edit.editor)
    if remark.verdict == "request_changes" and on_own_pull and is_first_sight:
        asking, mention = remark, mention or Mention()
    elif not (mention or remark.text.strip()) and len(remark.notes) == 1:
        asking = remark.notes[0]
    previous = event.edit.previous_text if event.edit else None
    text = reading.options.removed_from(render(remark))
    is_reply = (
        remark.kind != "body"
        and remark.verdict != "approve"
        and bool(text or reading.options.values)
    )
    to_another = next((r.addresses_another for p, r in readings if p.text.strip()), False)
    return Ask(
        mention=mention,
        may_steer=is_reply and not to_another,
        reading=reading,
        gist=_gist(remark, [r for p, r in readings if p.text.strip()]),
        mentioned_before=bool(previous and mentions.read(previous[:LONGEST_TEXT], names).mention),
        text=text,
        place=replace(event.subject.place, line=asking.line),
        remark=asking,
    )


def as_request(remark: Remark, names: Sequence[str]) -> str:
    """Return the text that `understand` gives a remark, which lacks its `--model` and the like."""
    _, reading = _asking(_read_parts(remark, names))
    return reading.options.removed_from(render(remark))


def _read_parts(remark: Remark, names: Sequence[str]) -> list[tuple[Remark, Reading]]:
    parts = (remark, *remark.notes)
    return [(part, mentions.read(part.text[:LONGEST_TEXT], names)) for part in parts]


def _asking(readings: Sequence[tuple[Remark, Reading]]) -> tuple[Remark, Reading]:
    return next(((part, each) for part, each in readings if each.mention), readings[0])


def _gist(remark: Remark, readings: list[Reading]) -> Gist | None:
    """Return what a comment, or a review with all its notes, boils down to, if anything."""
    gists = {reading.gist for reading in readings}
    if gists == {"stop"}:
        # On a line of code, a lone word is more likely a remark about that code.
        is_inline = remark.line or remark.notes
        return None if is_inline and not any(each.mention for each in readings) else "stop"
    # An issue's text may be just "thanks!" under a title that holds the task.
    is_task = remark.kind == "body" or remark.verdict == "request_changes"
    if is_task or not gists or not gists <= {"thanks", "assent"}:
        return None
    return "thanks" if "thanks" in gists else "assent"


def render(remark: Remark) -> str:
    """Turn a comment or review into the cleaned text that an agent is given."""
    parts = ["Changes are requested."] if remark.verdict == "request_changes" else []
    for part in (remark, *remark.notes):
        text = quote_headers.into_quotes(clean(part.text[:LONGEST_TEXT])).strip()
        parts.append(f"{where(part.line)}\n{text}" if part.line else text)
    return "\n\n".join(filter(None, parts))


def where(line: Line) -> str:
    path = " ".join(clean(line.path).split())
    if line.number is None:
        return f"On {path}:"
    last = line.number + line.extra_lines
    span = f"lines {line.number} to {last}" if line.extra_lines else f"line {line.number}"
    return f"On {path}, {span}{' of the old version' if line.old_side else ''}:"
