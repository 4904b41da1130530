"""Says what a click on a delivery's question would do, for the page to show and to confirm."""

from forgebot.features.delivery.machine.step import OPTIONS
from forgebot.features.delivery.state import Delivery
from forgebot.features.delivery.wording import short
from forgebot.services.questions.cards import Stakes


def of(state: Delivery, title: str) -> Stakes:
    """Describe one of a delivery's questions. `title` is the pull request's, or else the task's."""
    named = f"“{title}” (#{state.where.number})"
    confirmations = {}
    # Going on after a halt or a fault also merges, if the merge was approved before that.
    if not state.merged_as and (state.stage == "decision" or state.approved_by):
        base = f" into {state.head.base_branch}" if state.head else ""
        go_ahead = [options[0] for stage, options in OPTIONS.items() if stage == state.stage]
        confirmations = dict.fromkeys(go_ahead, f"Merge {named}{base}, at {short(state.commit)}?")
    fate = "It is merged, but not confirmed live." if state.merged_as else "Nothing is merged."
    return Stakes(
        subject=title,
        url=state.pull_url,
        confirmations=confirmations,
        close_label="Close unanswered and end the delivery",
        close_confirmation=f"Close this question, and end the delivery of {named}? {fate}",
    )
