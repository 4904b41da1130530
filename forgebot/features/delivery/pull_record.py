"""Words a delivery's evidence and decisions as a section of its pull request's text. No I/O.

The forge then keeps them after the gateway's history has expired.
"""

from forgebot.features.delivery import wording
from forgebot.features.delivery.inputs import Facts
from forgebot.features.delivery.state import Delivery, Stage
from forgebot.forges.model import Account
from forgebot.forges.pulls import Description
from forgebot.model import record_section
from forgebot.model.wording import paragraphs

STAGES: tuple[Stage, ...] = ("triage", "halted", "decision", "readback", "ended")
"""The stages on entering which the section is written: a person decides, or it is over."""


def is_wanted(state: Delivery) -> bool:
    """Tell whether the delivery opened its pull request. A person's own text is left alone."""
    return state.pull not in (None, state.place.conversation) and state.policy is not None


def text(state: Delivery, facts: Facts) -> str:
    """Write the section, without its markers."""
    decisions = "\n".join(f"- {line}" for line in state.decisions)
    return paragraphs(
        "### Delivery record",
        wording.ending(state) if state.outcome else "",
        wording.record(state, facts),
        decisions and f"Decisions:\n\n{decisions}",
    )


def new_text(pull: Description, record: str, bot: Account) -> str | None:
    """Return a pull request's text with the record, or None if it is to stay as it is.

    A person may have opened it from the bot's branch before the delivery could.
    """
    changed = record_section.within(pull.text, record)
    return changed if pull.subject.author.id == bot.id and changed != pull.text else None
