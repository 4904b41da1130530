"""Works out what an allowed user's text asks of the bot. No I/O."""

from dataclasses import dataclass

from msgspec.structs import replace

from forgebot.forges.model import Bot, Line, Place, Remark, Written
from forgebot.intake import mentions
from forgebot.intake.cleaning import clean
from forgebot.intake.mentions import Mention

LONGEST_TEXT = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Ask:
    """What a comment or review asks of the bot, and where the answer belongs."""

    mention: Mention | None
    may_steer: bool
    """Whether the text can count as a reply to the bot even with no mention."""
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


def size(event: Written) -> int:
    return sum(len(part.text) for part in (event.remark, *event.remark.notes))


def understand(event: Written, bot: Bot) -> Ask:
    """Read a comment or review, with its inline notes, for a mention or a reply."""
    remark, names = event.remark, spellings(bot)
    readings = [(part, mentions.read(part.text, names)) for part in (remark, *remark.notes)]
    asking, mention = next(((p, r.mention) for p, r in readings if r.mention), (remark, None))
    on_own_pull = event.subject.author.id == bot.account.id
    # A poll may first see a review after it changed, and the thread must then be told.
    is_first_sight = not (event.edit and event.edit.editor)
    if remark.verdict == "request_changes" and on_own_pull and is_first_sight:
        asking, mention = remark, mention or Mention()
    elif not (mention or remark.text.strip()) and len(remark.notes) == 1:
        asking = remark.notes[0]
    previous = event.edit.previous_text if event.edit else None
    text = render(remark)
    is_reply = remark.kind != "body" and remark.verdict != "approve" and bool(text)
    to_another = next((r.addresses_another for p, r in readings if p.text.strip()), False)
    return Ask(
        mention=mention,
        may_steer=is_reply and not to_another,
        mentioned_before=bool(previous and mentions.read(previous[:LONGEST_TEXT], names).mention),
        text=text,
        place=replace(event.subject.place, line=asking.line),
        remark=asking,
    )


def render(remark: Remark) -> str:
    """Turn a comment or review into the cleaned text that an agent is given."""
    parts = ["Changes are requested."] if remark.verdict == "request_changes" else []
    for part in (remark, *remark.notes):
        text = clean(part.text[:LONGEST_TEXT]).strip()
        parts.append(f"{_where(part.line)}\n{text}" if part.line else text)
    return "\n\n".join(filter(None, parts))


def _where(line: Line) -> str:
    path = " ".join(clean(line.path).split())
    if line.number is None:
        return f"On {path}:"
    return f"On {path}, line {line.number}{' of the old version' if line.old_side else ''}:"
