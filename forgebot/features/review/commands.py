"""Takes the commands, and the replies under findings. Each method returns the bot's reply."""

import re
import time

from msgspec.structs import replace

from forgebot.features.review import jobs, wording
from forgebot.features.review.state import OWNER, Job, Kind, is_automatic
from forgebot.forges.model import Place
from forgebot.gateway import Gateway
from forgebot.intake.arguments import after_mention, argument
from forgebot.model import phrases
from forgebot.model.inputs import Message
from forgebot.model.machine import plain_replies
from forgebot.runs import inbox
from forgebot.services.findings import records
from forgebot.services.findings.model import Finding, Findings
from forgebot.services.findings.prompts import REVIEWING
from forgebot.services.findings.tables import FindingsRow
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import MessageRow, ThreadRow

MOST_OPEN_JOBS = 20
LONGEST_FOCUS, LONGEST_DECISION = 4000, 1000
ONLY_PEOPLE = "Only a person can do that."
_IDS = re.compile(r"(?:(?:and\s+)?[`#*]*f[0-9]{1,6}\b[`*]*[\s,:&]*)+", re.IGNORECASE)
_SETTLED = re.compile(
    r"(?:(?:ok|good catch|thanks|right|will do|will fix|done|fixed|addressed|applied|resolved|now"
    r"|in [0-9a-f]{7,64})\b[\s,.!]*)+",
    re.IGNORECASE,
)


class Commands:
    """Handles one message."""

    def __init__(
        self, gateway: Gateway, tx: Transaction, thread: ThreadRow, message: Message
    ) -> None:
        self._gateway, self._tx, self._thread, self._message = gateway, tx, thread, message
        self._place = (message.place or inbox.place_of(thread)).conversation
        self._policy = gateway.policy(tx, thread.forge, thread.repo_id)
        self._is_persons = message.origin in ("person", "operator")

    def review(self) -> str:
        if self._place.kind != "pull":
            return "That works on a pull request."
        text, state = self._text(), inbox.state_of(self._thread)
        if not self._is_persons and state.unattended > self._policy.max_unattended_runs:
            return ""
        focus = argument(text, "review") or phrases.review_focus(after_mention(text)) or ""
        focus = focus[:LONGEST_FOCUS] if phrases.says_something(focus) else ""
        return self._queue_review(self._place, focus)

    def retry(self) -> str | None:
        """Begin a review anew, since a mere repeat of its run would post nothing."""
        state = inbox.state_of(self._thread)
        owner = state.last_request.options.owner if state.last_request else ""
        if state.requests or not owner.startswith(OWNER):
            return None
        if (last := jobs.find(self._tx, owner.removeprefix(OWNER))) is None:
            return "That review is too old to repeat. `/review` begins another."
        self._message = replace(self._message, agent=self._message.agent or last.message.agent)
        return self._queue_review(last.place, last.text)

    def dismiss(self) -> str:
        if not self._is_persons:
            return ONLY_PEOPLE
        pull, known = self._findings()
        ids, reason = self._named("dismiss", known)
        if not (ids and reason):
            return "Give the finding's id and a reason, as in `/dismiss F1 it cannot be empty`."
        if unknown := [name for name in ids if name not in known]:
            return wording.unknown(unknown[0], known, "dismissed")
        person = self._message.author.login
        records.dismiss(self._gateway, self._tx, self._thread, pull, ids, person, reason)
        return f"Dismissed: {', '.join(ids)}."

    def apply(self) -> str:
        if not self._is_persons:
            return ONLY_PEOPLE
        pull, known = self._findings()
        ids, rest = self._named("apply", known)
        # "F1 but call it x" asks for more than the suggestion, and "F1 to F3" for more than F1.
        if not ids or phrases.says_something(rest):
            return "Give only the findings' ids, as in `/apply F1 F2`. Nothing was committed."
        if unknown := [name for name in ids if name not in known]:
            return wording.unknown(unknown[0], known, "committed")
        return self._queue("apply", pull, ids=tuple(ids))

    def remember(self) -> str:
        if not self._is_persons:
            return ONLY_PEOPLE
        text = " ".join(argument(self._text(), "remember").split()).removeprefix("- ")
        if not text:
            return "Say what to remember, as in `/remember we support Python 3.11 and later`."
        if len(text) > LONGEST_DECISION:
            return f"A decision has at most {LONGEST_DECISION:,} characters. Nothing was proposed."
        if self._gateway.mask(text) != text:
            return (
                "That holds a secret, so nothing was proposed. Edit your comment, and replace it."
            )
        return self._queue("remember", self._place, text=text)

    def reply(self) -> str | None:
        """Have a plain reply under a finding answered there, by a run that can change nothing."""
        message, state = self._message, inbox.state_of(self._thread)
        is_unheard = state.muted or self._policy.replies == "mentions" or message.gist
        # Someone who has given the bot a task here may mean "yes, fix it".
        if is_unheard or plain_replies.reaches_bot(state, self._policy, message):
            return None
        finding, text = self._finding_above(self._findings()[1]), self._text()
        if finding is None or _SETTLED.fullmatch(text.partition("\n")[2]):
            return None
        own = replace(
            message,
            id=inbox.new_id(),
            origin="step",
            remark=None,
            options=replace(REVIEWING, embedded=True),
        )
        prompt = wording.reply_prompt(finding, text)
        inbox.add_message(self._tx, self._thread.id, f"finding/{message.id}", own, prompt)
        return ""

    def _queue_review(self, pull: Place, focus: str) -> str:
        message = self._message
        commit = message.head.commit if message.head else None
        for other in jobs.open_in(self._tx, self._thread.id):
            asked = other.message
            is_alike = (other.text, asked.agent, asked.tuning) == (
                focus,
                message.agent,
                message.tuning,
            )
            head = other.head or asked.head
            is_current = head and head.commit == commit and other.is_stoppable
            if (other.kind, other.place) == ("review", pull) and is_alike and is_current:
                return "" if is_automatic(message) else "A review of this commit is under way."
        return self._queue("review", pull, text=focus)

    def _queue(self, kind: Kind, place: Place, *, text: str = "", ids: tuple[str, ...] = ()) -> str:
        if len(jobs.open_rows(self._tx, self._thread.id)) >= MOST_OPEN_JOBS:
            return f"{MOST_OPEN_JOBS} commands are waiting here, so this one was not taken."
        job = Job(
            id=inbox.new_id(8),
            kind=kind,
            message=self._message,
            place=place,
            began_at=time.time(),
            text=text,
            ids=ids,
        )
        jobs.save(self._tx, self._thread, job)
        return ""

    def _text(self) -> str:
        return self._tx.get_one(MessageRow, self._message.id).text

    def _findings(self) -> tuple[Place, Findings]:
        """Find the findings that are meant. On an issue, they are its latest pull request's."""
        pull = self._place
        if pull.kind != "pull":
            rows = rows_with(self._tx, FindingsRow, thread_id=self._thread.id)
            pull = replace(pull, kind="pull", number=max((row.number for row in rows), default=0))
        return pull, records.load(self._tx, self._thread.id, pull)

    def _named(self, word: str, known: Findings) -> tuple[list[str], str]:
        """Split a command's words into ids and the rest. Under a finding, no id is needed."""
        words = " ".join(argument(self._text(), word).split())
        if found := _IDS.match(words):
            ids = dict.fromkeys(re.findall(r"F[0-9]+", found[0].upper()))
            return list(ids), words[found.end() :]
        above = self._finding_above(known)
        return [above.id] if above else [], words

    def _finding_above(self, known: Findings) -> Finding | None:
        """Find the finding in whose discussion the message stands, if that is only one."""
        if (line := (self._message.place or self._place).line) is None:
            return None
        forge = self._gateway.forges.get(self._thread.forge)
        # These name a discussion by a commit and a line. Elsewhere its line may move with a push.
        is_by_line = forge is None or forge.settings.kind in ("gitea", "forgejo")

        def is_above(finding: Finding) -> bool:
            if finding.posted is None:
                return False
            other = finding.posted.line
            if not is_by_line:
                return other.discussion == line.discussion
            # An answer follows the finding's line, so the talk may have gone on at its new number.
            return line in (other, replace(other, number=finding.last_line))

        above = [each for each in known.values() if is_above(each)]
        above = [each for each in above if each.is_open] or above
        return above[0] if len(above) == 1 else None
