"""Words what the commands say in a thread, other than the review itself. No I/O."""

from collections.abc import Sequence

from forgebot.config.repo_file import DECISIONS
from forgebot.features.review.state import Job
from forgebot.model.prompts import as_data
from forgebot.model.wording import fenced, paragraphs
from forgebot.services.findings.model import Finding, Findings

LEAD = "Review this pull request."
CLOSED = "The pull request is not open."
_LEADS = {
    "review": "⚠️ **This was not reviewed.**",
    "apply": "Nothing was committed.",
    "remember": "Nothing was proposed.",
}


def status(job: Job) -> str:
    """Write a review's status, which says "Done" only once the review has been posted."""
    foot = job.run_status.rpartition("\n\n")[2]
    if job.has_failed:
        return paragraphs("❌ **Failed**. No review was posted.", foot)
    if job.is_run_done and job.stage not in ("closing", "ended"):
        return paragraphs("🔄 **Checking** the reviewer's answer.", foot)
    return f"Review: {job.run_status}"


def failure(job: Job, reason: str, handle: str) -> str:
    again = f"`@{handle} /review` tries again." if job.kind == "review" and reason != CLOSED else ""
    return paragraphs(f"{_LEADS[job.kind]} {reason}", again)


def unknown(name: str, known: Findings, consequence: str) -> str:
    have = {0: "has none", 1: "has only F1"}.get(len(known), f"has F1 to F{len(known)}")
    return f"There is no finding {name}, so nothing was {consequence}. This pull request {have}."


def commit_message(findings: Sequence[Finding]) -> str:
    # With `#`, a title could close an issue when the commit is merged.
    titles = [f"{each.id}: {each.title.replace('#', '')}" for each in findings]
    ids = ", ".join(each.id for each in findings)
    return f"Apply the review's suggestion{'s' * (len(titles) > 1)} {ids}\n\n" + "\n".join(titles)


def proposal(job: Job, sign: str) -> tuple[str, str]:
    """Write the title and text of the pull request for a decision."""
    source, asker = f"{sign}{job.place.number}", job.message.author
    who = f" Requested by @{asker.login}." * asker.is_on_forge
    lead = f"From {source}.{who} Once this is merged, every run and review is given `{DECISIONS}`."
    return f"Record a decision from {source}", paragraphs(lead, fenced(job.text))


def reply_prompt(finding: Finding, reply: str) -> str:
    """Write the prompt for a reply under a finding."""
    whole = f"{finding.id} ({finding.severity}) {finding.where}: {finding.title}\n{finding.text}"
    return paragraphs(
        "This is a reply under a finding of your review of this pull request. The finding:",
        as_data("finding", whole),
        f"Check the code, and answer in a few sentences that name {finding.id}, since a forge may "
        "show your answer apart from it. If the finding is wrong, say so plainly, "
        f"and that `/dismiss {finding.id} REASON` after a mention of you settles it. You cannot "
        "change the code now: for that, people mention you with the task. The reply:",
        reply,
    )
