"""`[sources.NAME]` and `[[rules]]`. docs/guides/rules.md describes them."""

import difflib
import re
import time
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from forgebot.config import cron
from forgebot.config.values import ANY_CASE, Command, Credential, Login, Name, Secret, Table, shaped

_OTHER_SPELLINGS = (
    (r"^issues\.", "issue."),
    (r"^(pulls?|pr|pull-request|pull_requests|merge_request)\.", "pull_request."),
    (r"\.labeled$", ".labelled"),
)


def type_name(text: str) -> str:
    """Normalise an event's type to the one spelling by which types are compared."""
    text = text.strip().lower()
    for other, ours in _OTHER_SPELLINGS:
        text = re.sub(other, ours, text)
    return text


def _schedule(value: str) -> str:
    value = " ".join(value.split())
    try:
        if cron.next_time(value, "UTC", time.time()):
            return value
        reason = "that time never comes"
    except ValueError as error:
        reason = str(error).lower()
    raise ValueError(f'expected "MINUTE HOUR DAY MONTH WEEKDAY", such as "0 9 * * *" ({reason})')


def _timezone(value: str) -> str:
    if (wanted := value.strip().lower()) == "utc":
        return "UTC"
    known = {name.lower(): name for name in available_timezones()}
    if wanted in known:
        return known[wanted]
    close = difflib.get_close_matches(wanted, known, 1)
    example = known[close[0]] if close else "Europe/Oslo"
    raise ValueError(f'expected a time zone such as "{example}"')


def _skill(value: str) -> str:
    value = value.strip().removeprefix("./")
    if {"", ".", ".."} & set(value.split("/")):
        raise ValueError('expected a path within the repository, such as "skills/triage.md"')
    return value


_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_NAME = shaped(r"\w[\w .-]{0,63}", "up to 64 letters, digits, spaces and . _ -")
_REPO = shaped(r"([\w*?-]+:)?(\*|[\w.*?-]+(/[\w.*?-]+)+)", '"forge:owner/name"')
RuleName = Annotated[str, ANY_CASE, _NAME]


def _jmespath(value: str) -> str:
    import jmespath

    try:
        jmespath.compile(value)
    except (ValueError, RecursionError) as error:
        where = str(error).partition("\n")[0].rstrip(":")
        raise ValueError(f"expected a JMESPath expression ({where})") from None
    return value


JmesPath = Annotated[str, AfterValidator(_jmespath)]


class EventMap(Table):
    """`[sources.NAME.map]`: where each part of an event stands in a sender's own JSON."""

    id: JmesPath
    type: JmesPath
    subject: JmesPath | None = None
    data: JmesPath = "@"


class Signature(Table):
    """A source's `signature`: the header that holds the body's HMAC-SHA256, and its key."""

    header: Annotated[str, shaped(r"[A-Za-z0-9_-]+", "a header's name")]
    secret: Credential


class SourceSettings(Table):
    """`[sources.NAME]`: an outside system that sends events."""

    token: Credential | None = None
    signature: Signature | None = None
    map: EventMap | None = None

    @model_validator(mode="after")
    def _has_one_proof(self) -> Self:
        if self.token and self.signature:
            raise ValueError("expected either token or signature, and not both")
        return self

    @property
    def secret(self) -> Secret | None:
        """What a sender must know. Without it, only commands and `emit` feed the source."""
        return self.signature.secret if self.signature else self.token


class When(Table):
    """A rule's `when` table: the events or the cron times that start it."""

    source: RuleName | None = None
    """A forge, a source, or a rule that has a command."""
    types: Annotated[list[Annotated[str, AfterValidator(type_name)]], _ONE_OR_MORE] = []
    labels: Annotated[list[Annotated[str, ANY_CASE]], _ONE_OR_MORE] = []
    assignees: Annotated[list[Login], _ONE_OR_MORE] = []
    cron: Annotated[str, AfterValidator(_schedule)] | None = None
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if self.cron and (self.source or self.types or self.labels or self.assignees):
            raise ValueError("expected either cron, or source and types, and not both")
        if not (self.cron or self.source or self.types):
            raise ValueError('expected { source = "NAME", types = [...] } or { cron = "..." }')
        if "timezone" in self.model_fields_set and not self.cron:
            raise ValueError("timezone goes only with cron")
        return self

    def takes(self, kind: str) -> bool:
        """Say whether an event's type matches `types`."""
        return not self.types or any(fnmatchcase(type_name(kind), each) for each in self.types)


class Rule(Table):
    """One of `[[rules]]`: when it starts, and the work that it then does."""

    name: RuleName
    when: When
    repo: Annotated[str, ANY_CASE, _REPO] | None = None
    prompt: str = ""
    skill: Annotated[str, AfterValidator(_skill)] | None = None
    command: Command | None = None
    emits: Name | None = None
    agent: Name | None = None
    access: Annotated[Literal["read", "edit"], ANY_CASE] = "edit"
    anyone: bool = False
    resume: bool = False
    parallel: Annotated[int, Field(gt=0, le=10_000)] | None = None
    group: RuleName | None = None
    tell: bool = False
    channels: Annotated[list[Name], _ONE_OR_MORE] | None = None
    timeout_minutes: Annotated[float, Field(gt=0, le=525_600)] | None = None

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.command and (self.prompt or self.skill or self.agent):
            raise ValueError("a command takes the place of prompt, skill and agent")
        if not (self.command or self.prompt.strip() or self.skill):
            raise ValueError("prompt, skill or command is missing")
        if self.anyone and self.access == "edit" and "access" in self.model_fields_set:
            raise ValueError('anyone makes the run read-only, so access cannot be "edit"')
        if self.emits and not self.command:
            raise ValueError("emits goes only with command")
        return self
