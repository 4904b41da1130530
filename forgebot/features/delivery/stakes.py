"""Says what a click on a delivery's question would do, for the page to show and to confirm."""

from dataclasses import replace

from forgebot.features.delivery import merge_card
from forgebot.features.delivery.machine.step import OPTIONS
from forgebot.features.delivery.state import MERGE_STAGES, Delivery
from forgebot.features.delivery.wording import short
from forgebot.services.questions.cards import Stakes


def of(state: Delivery, mask: merge_card.Mask, cost: str, *, is_current: bool) -> Stakes:
    """Describe one of a delivery's questions. Only the current one is about the state as it is."""
    title = mask(state.pull_title or state.title)
    named = f"“{title}” (#{state.where.number})"
    confirmations = {}
    # Going on after a halt or a fault also merges, if the merge was approved before that.
    if not state.merged_as and (state.stage == "decision" or state.approved_by):
        base = f" into {state.head.base_branch}" if state.head else ""
        go_ahead = [options[0] for stage, options in OPTIONS.items() if stage == state.stage]
        confirmations = dict.fromkeys(go_ahead, f"Merge {named}{base}, at {short(state.commit)}?")
    fate = "It is merged, but not confirmed live." if state.merged_as else "Nothing is merged."
    stakes = Stakes(
        subject=title,
        url=state.pull_url,
        confirmations=confirmations,
        # An approval is of a plan's exact text, part of which rendering could hide.
        is_markdown=state.stage != "plan_approval",
        close_label="Close unanswered and end the delivery",
        close_confirmation=f"Close this question, and end the delivery of {named}? {fate}",
    )
    if not (is_current and state.stage in (*MERGE_STAGES, "triage")):
        return stakes
    stakes = replace(stakes, panel="merge_card.html", facts=merge_card.facts(state, mask, cost))
    if state.stage != "decision":
        return stakes
    link = f"Pull request #{state.where.number}"
    return replace(stakes, heading=f"Merge “{title}”?", subject=link, shows_detail=False)
