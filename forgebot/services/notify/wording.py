"""Words each kind of notification as a title and a text.

What matters most comes first, since a service may cut the end.
"""

from collections.abc import Sequence

from forgebot.model import effects as fx
from forgebot.model.wording import ENDINGS, moment, paragraphs
from forgebot.services.questions.tables import QuestionRow
from forgebot.store.tables import CooldownRow, ThreadRow

LONGEST_DETAIL = 1000


def question(
    asked: QuestionRow, options: Sequence[str], thread: ThreadRow | None
) -> tuple[str, str]:
    listed = "\n".join(f"{number}. {option}" for number, option in enumerate(options, 1))
    title = f"Question {asked.id}" + (f" in {thread.ref}" if thread else "")
    return title, paragraphs(asked.title, listed, asked.detail)


def result(thread: ThreadRow, end: fx.Settle, public_url: str | None) -> tuple[str, str]:
    page = public_url and end.run_id and f"{public_url}/runs/{end.run_id}"
    where = thread.url or page or f"forgebot why {end.run_id or thread.id}"
    about = "\n".join(filter(None, [end.options.label, thread.title, where]))
    if end.state == "done":
        return f"Done: {thread.ref}", paragraphs(about, end.text)
    summary, _, detail = end.text.partition("\n")
    # The cause of a failure is at the end of its output.
    detail = f"…{detail[-LONGEST_DETAIL:]}" if len(detail) > LONGEST_DETAIL else detail
    return f"Failed: {thread.ref}", paragraphs(summary, about, detail)


def outage(
    cooldown: CooldownRow, host: str | None, thread: ThreadRow, others: Sequence[str]
) -> tuple[str, str]:
    title = f"{cooldown.agent}{_on(host)} {ENDINGS[cooldown.ending]}"
    if cooldown.ending == "login":
        advice = f"Run: forgebot login {cooldown.agent}" + (f" --host {host}" if host else "")
    else:
        advice = f"It is tried again at {moment(cooldown.until)}."
    fate = f"goes on with {others[0]}" if others else "waits, since no agent is available"
    return title, paragraphs(advice, f"{thread.ref} {fate}.")


def no_agent(
    cooldowns: Sequence[CooldownRow], host: str | None, thread: ThreadRow
) -> tuple[str, str]:
    each = "\n".join(f"{row.agent} {ENDINGS[row.ending]}." for row in cooldowns)
    until = moment(min(row.until for row in cooldowns))
    text = paragraphs(each, f"{thread.ref} waits. The next try is at {until}.")
    return f"No agent is available{_on(host)}", text


def host(name: str, is_lost: bool) -> tuple[str, str]:
    if is_lost:
        fate = "Its threads go on at another host from what was pushed, or wait if they have none."
        return f"Host {name} is lost", f"No gateway reaches it. {fate}"
    return f"Host {name} is back", "Its old sessions are ended, and it takes runs again."


def _on(host: str | None) -> str:
    return f" on {host}" if host else ""
