"""Recognises messages that say only "stop", "thanks" or "OK", or ask for a review. No I/O."""

import re
import unicodedata
from typing import Literal

Gist = Literal[
    "stop",
    "thanks",  # gratitude or praise
    "assent",  # approval or emoji, which may also be a yes to something that was proposed
]

LONGEST = 200
"""A longer text always says more."""

_STOP = (
    r"stop|halt|cancel|abort|never ?mind|nvm|stopp|abbrechen|arrête|arrete|стоп|отмена"
    r"|停|停止|停下|取消|中止|やめて|止めて|ストップ"
)
_WITH_STOP = (
    r"please|pls|plz|now|right now|immediately|it|that|this|everything|working|the run|this run"
    r"|no|wait|ok|okay|oops|sorry|actually|thanks|thank you|thx|bitte|请"
)
_THANKS = (
    r"(?:many |big )?thanks?(?: you| u)?(?: so much| very much| a lot| a ton| a bunch| again)?"
    r"(?: for (?:this|that|the (?:quick )?(?:fix|help|work|update|answer)|your help|fixing it))?"
    r"|thankyou|thx|thanx|tnx|ty|tysm|cheers|(?:much )?appreciated|appreciate it|well done"
    r"|(?:good|great|nice|excellent|awesome) (?:job|work|one|stuff|catch|bot)"
    r"|(?:that|it|this) (?:works|worked)(?: now)?|works (?:now|for me|great)"
    r"|danke(?: schön| dir)?|vielen dank|merci(?: beaucoup)?|(?:muchas )?gracias|grazie"
    r"|obrigad[oa]|спасибо|谢谢|多谢|感谢|ありがとう(?:ございます)?|감사합니다"
)
_ASSENT = (
    r"(?:(?:this|that|it) )?(?:looks|sounds) (?:good|great|fine|right)(?: to me)?(?: now)?"
    r"|lgtm|sgtm|approved|agreed|ack|ok|okay|got it|makes sense|all good"
    r"|(?:very )?(?:good|nice|cool)|great|perfect|awesome|excellent|amazing|brilliant|neat|wow|好的"
)
_GO_AHEAD = re.compile(r"\b(?:ok|okay|sounds|looks|[ls]gtm|approved|agreed)\b|👍|\+1")
"""Beside thanks, these may still be a yes, as in "Sounds good, thanks"."""
_STOP_SIGN = re.compile("🛑|⏹|:stop_sign:|:stop_button:")
_POLITE = r"please|pls|plz|now|thanks|thank you|thx"
_TYPED_EMOJI = re.compile(r"(?<!\w):(?:[a-z_][\w+-]*|[+-]1|100):|\+1\b|<3\b|[:;]-?[)d](?!\w)")
_REVIEW = re.compile(
    r"(?:(?:hey|hi|please|pls|plz|kindly|now|just|(?:can|could|would|will) (?:you|u)|mind"
    r"|i(?:'d| would) like|i (?:want|need)|(?:can|could) i (?:get|have)|you to|do|give|this|it|me"
    r"|an?|another|quick|full|thorough|(?:this is |it's )?ready for)\b[\s,!]*){0,8}"
    r"(?:(?:re-?|code[ -])?review(?:ing)?|ptal"
    r"|(?:take|have) (?:a|another) look(?=\W*$| at this\W*$))"
    r"(?![\w./-]\w|\w)"
    r"(?:[\s,]+(?:of|at|please|pls|again|for me|it|(?:(?:this|these|the|my) )?(?:latest |new )?"
    r"(?:pr|mr|pull request|merge request|changes?|code|diff"
    r"|patch|branch|commits?)|this)\b(?![./-]\w))*",
    re.IGNORECASE,
)
_ABOUT_A_REVIEW = re.compile(
    r"\s*(?:is|was|has|looks|says|done|failed)\b"
    r"|(?:\s+(?!(?:for|and|then|with)\b)[\w'’@-]+){0,3}"
    r"\s+(?:comments|feedback|suggestions|findings)\b",
    re.IGNORECASE,
)
_THEN_EDIT = re.compile(
    r"(?:\b(?:and|then|also)|[,.;:&+!?\n])[\s*-]{0,5}(?:please |pls )?(?:fix|push|commit"
    r"|apply|address|update|change|resolve|correct|refactor|implement|add|remove|rewrite"
    r"|rebase|make the)\b(?! (?:\w+ )?(?:comments|suggestions))",
    re.IGNORECASE,
)


def review_focus(text: str) -> str | None:
    """Return what follows a request such as "please review this", or None if it is not one.

    "Review this and fix it" is a task, and so is "review the comments above".
    """
    text = text.strip(" \t\n,:*_")
    if not (found := _REVIEW.match(text)):
        return None
    rest = text[found.end() :]
    if _ABOUT_A_REVIEW.match(rest) or _THEN_EDIT.search(rest):
        return None
    return rest.lstrip(" \t\n,.:;!?-—")


def gist(text: str) -> Gist | None:
    """Classify a text that says only one of these things. A question never does."""
    if len(text := text.strip().lower()) > LONGEST or {"?", "？"} & set(text):
        return None
    may_agree = _GO_AHEAD.search(text)
    text, typed = _TYPED_EMOJI.subn(" ", _STOP_SIGN.sub(" stop ", text))
    has_emoji = typed or any(unicodedata.category(character) == "So" for character in text)
    words = " ".join(re.findall(r"\w+", text))
    if _says_only(words, _STOP, _WITH_STOP):
        return "stop"
    if _says_only(words, _THANKS, f"{_ASSENT}|bot"):
        return "assent" if may_agree else "thanks"
    return "assent" if _says_only(words, _ASSENT, "bot") or (has_emoji and not words) else None


def says_something(text: str) -> bool:
    """Tell whether a text holds more than punctuation and words such as "please"."""
    return bool(re.search(r"\w", re.sub(rf"\b(?:{_POLITE})\b", "", text.lower())))


def _says_only(words: str, main: str, filler: str) -> bool:
    """Tell whether the words are at least one `main` phrase, and otherwise only `filler`."""
    rest, count = re.subn(rf"\b(?:{main})\b", "", words)
    return count > 0 and not re.sub(rf"\b(?:{filler})\b", "", rest).strip()
