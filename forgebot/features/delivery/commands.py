"""`/deliver`, `/approve` and the other words with which people move a delivery."""

import time

from sqlmodel import col, select

from forgebot.features.delivery import records, transitions, wording
from forgebot.features.delivery.inputs import ReviewOnly, Stopped
from forgebot.features.delivery.machine.merging import LABEL, REVIEW_ONLY_LABEL
from forgebot.features.delivery.state import OWNER, Delivery
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.features.delivery.verdicts import NONE_UNDER_WAY, RETRIED_STAGES, Verdict
from forgebot.gateway import Gateway
from forgebot.intake.arguments import argument
from forgebot.intake.cleaning import clean
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import MessageRow, ThreadRow

HELP = {
    LABEL: "With a task: plans, builds, verifies and reviews it, and merges on your word",
    REVIEW_ONLY_LABEL: "Verifies and reviews a pull request, and never merges it",
    "approve": "Accepts a delivery's plan, or has its commit merged",
    "reject": "Ends a delivery before its merge. A reason may follow",
}


class CommandHandler:
    """Carries out one delivery command from a thread. Each method returns the bot's reply."""

    def __init__(
        self, gateway: Gateway, tx: Transaction, thread: ThreadRow, message: Message
    ) -> None:
        self._gateway, self._tx, self._thread, self._message = gateway, tx, thread, message
        self._word, self._person = message.directive or "", message.author.login
        self._said = tx.get_one(MessageRow, message.id)
        self._argument = argument(self._said.text, self._word)

    def reply(self) -> str | None:
        """Carry out the command, or return None if it is not the delivery's to handle."""
        message, row = self._message, records.open_in(self._tx, self._thread.id)
        if self._word in (LABEL, REVIEW_ONLY_LABEL):
            is_unknown = message.agent and message.agent not in self._gateway.profiles
            return None if is_unknown else self._deliver(row)
        state = records.state_of(row) if row else None
        if self._word == "retry" and not (state and state.stage in RETRIED_STAGES):
            return self._keep_from_repeating(state)
        if message.origin not in ("person", "operator"):
            return "Only a person can decide on a delivery." if row else NONE_UNDER_WAY
        verdict = Verdict(self._gateway, self._tx, self._thread, message)
        return verdict.by_command(self._word, self._argument)

    def _deliver(self, row: VerifiedDeliveryRow | None) -> str:
        message, thread = self._message, self._thread
        place = (message.place or inbox.place_of(thread)).conversation
        is_review, is_pull = self._word == REVIEW_ONLY_LABEL, place.kind == "pull"
        has_task = not is_pull or bool(self._argument and not is_review)
        if is_review and not is_pull:
            return "That works on a pull request."
        if has_task and message.head and message.head.repo_id != place.repo_id:
            return (
                "A task cannot be delivered into a fork. With no task, this verifies what is here."
            )
        if row and (current := records.state_of(row)):
            if is_review and current.pull == place:
                transitions.apply(self._gateway, self._tx, row, ReviewOnly())
                return ""
            if current.policy or current.stage != "fault":
                return f"{wording.stands(current)} A thread has one at a time, and `/stop` ends it."
            # It never got past its policy.
            transitions.apply(self._gateway, self._tx, row, Stopped(self._person, starts_anew=True))
            self._tx.flush()
        now, builder = time.time(), inbox.state_of(thread).last_agent
        state = Delivery(
            id=inbox.new_id(8),
            asker=message.author,
            place=place,
            title=" ".join(clean(thread.title).split()) or f"Delivery for #{thread.number}",
            number=thread.number,
            task=self._said.text if has_task else "",
            closes=not (is_pull or self._argument),
            agent=message.agent,
            review_only=is_review,
            began_at=now,
            bases=message.bases,
            since=now,
            builders=[builder] if builder and not has_task else [],
            pull=place if is_pull else None,
            trusted_commit=message.head.commit if message.head else None,
        )
        self._inherit(state)
        transitions.begin(self._gateway, self._tx, thread, state)
        return ""

    def _inherit(self, state: Delivery) -> None:
        """Copy an earlier delivery's reviews, so that starting anew buys a commit no second one."""
        own = select(VerifiedDeliveryRow).where(VerifiedDeliveryRow.thread_id == self._thread.id)
        for row in self._tx.exec(own.order_by(col(VerifiedDeliveryRow.began_at).desc())).all():
            earlier = records.state_of(row)
            if state.pull and earlier.pull == state.pull:
                state.reviews = earlier.reviews
                return

    def _keep_from_repeating(self, state: Delivery | None) -> str | None:
        """Refuse a `/retry` that would run one step of a delivery again by itself."""
        work = inbox.state_of(self._thread)
        was_a_step = work.last_request and work.last_request.options.owner.startswith(OWNER)
        if work.requests or not was_a_step:
            return None
        if state:
            return f"{wording.stands(state)} There is nothing to try again."
        return "That delivery has ended. `/deliver` on its pull request verifies that anew."
