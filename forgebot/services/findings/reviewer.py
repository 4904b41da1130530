"""The three steps of a review that need the forge: before the run, after it, and the posting."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from forgebot.config import repo_file
from forgebot.errors import GONE, ForgeError, ForgeUnavailable, Refusal, skip_on_status
from forgebot.forges.model import Head, Place, Repo
from forgebot.forges.review_text import NewReview
from forgebot.gateway import Gateway
from forgebot.intake.cleaning import clean
from forgebot.mirrors.mirror import Mirror
from forgebot.model.wording import clipped
from forgebot.services.findings import answers, coverage, records, repository, wording
from forgebot.services.findings.answers import Answer
from forgebot.services.findings.ledger import View
from forgebot.services.findings.model import Covered, Findings, Report
from forgebot.services.findings.prompts import Briefing
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow

LONGEST_POINTS = 100_000
MOST_ISSUES, LONGEST_ISSUE = 3, 10_000
_REFERENCE = re.compile(r"(?<![\w/&])#([1-9][0-9]{0,8})\b")


@dataclass(frozen=True)
class Examined:
    """A reviewer's answer, with the diff to check it against."""

    answer: Answer
    view: View


class Reviewer:
    """Prepares, examines and posts the reviews of one pull request. Each step is safe to repeat."""

    def __init__(self, gateway: Gateway, thread: ThreadRow, pull: Place) -> None:
        self._gateway, self._thread, self._pull = gateway, thread, pull
        self._forge = gateway.forges[thread.forge]

    async def brief(self, head: Head, covered: Covered) -> Briefing:
        """Gather what a reviewer is told. Changes that are `covered` are left out."""
        known = await self._known()

        def look(mirror: Mirror, repo: Repo) -> Briefing:
            view = repository.view(mirror, head, known.values())
            points, skip, mistakes = _settings(mirror, repo, head)
            selection = coverage.select(view.files, skip, covered)
            selection.scope.mistakes.extend(mistakes)
            return Briefing(
                commit=head.commit,
                base_branch=head.base_branch,
                fork_point=view.fork_point,
                selection=selection,
                points=points,
                earlier=[view.follow(each) for each in known.values() if not each.fixed_in],
            )

        briefing = await repository.inspect(self._gateway, self._thread, head.commit, look)
        return replace(briefing, issues=await self._issues())

    async def examine(self, head: Head, text: str) -> Examined:
        """Read a reviewer's answer about a head, or raise `Unreadable`."""
        answer, known = await asyncio.to_thread(answers.read, text), await self._known()
        paths = {each.file for each in answer.findings}

        def look(mirror: Mirror, repo: Repo) -> View:
            return repository.view(mirror, head, known.values(), paths)

        view = await repository.inspect(self._gateway, self._thread, head.commit, look)
        return Examined(answer, view)

    async def resolved(self) -> set[str]:
        """Name the open findings whose discussions people have closed on the forge."""
        known = (await self._known()).values()
        posted = {each.posted.id: each.id for each in known if each.posted and each.is_open}
        closed = await self._forge.reviews.resolved(self._pull) if posted else ()
        return {posted[each] for each in closed if each in posted}

    async def post(self, key: str, report: Report) -> None:
        """Post a review, and close the discussions of the findings that are fixed."""
        gateway, pull, thread_id = self._gateway, self._pull, self._thread.id
        review = await self.written(key, report)
        bot = await gateway.gates[self._thread.forge].bot()
        posted = await self._forge.reviews.post(pull, review, bot.account)

        def remember(tx: Transaction) -> None:
            known = records.load(tx, thread_id, pull)
            for name, comment in posted.comments.items():
                known[name].posted = comment
            records.save(tx, thread_id, pull, known)

        await gateway.db.write(remember)
        for comment in filter(None, (each.posted for each in report.fixed)):
            try:
                await self._forge.reviews.resolve(pull, comment)
            except ForgeUnavailable:
                raise
            except ForgeError:
                continue  # The review is posted, and must not count as refused for this.

    async def written(self, key: str, report: Report) -> NewReview:
        """Word a review for the pull request as it is now."""
        head = (await self._forge.subject(self._pull)).head
        handle = (await self._gateway.gates[self._thread.forge].bot()).handle
        now, mask = head.commit if head else report.commit, self._gateway.for_forge
        return await asyncio.to_thread(wording.review, key, report, now, handle, mask)

    async def _known(self) -> Findings:
        return await self._gateway.db.read(lambda db: records.load(db, self._thread.id, self._pull))

    async def _issues(self) -> list[str]:
        """Read the first issues that the pull request names. The thread's own is told anyway."""
        topic, texts = await self._forge.topic(self._pull), []
        named = _REFERENCE.findall(f"{topic.subject.title}\n{topic.body.text}")
        others = [n for n in dict.fromkeys(map(int, named)) if n != self._thread.number]
        for number in others[:MOST_ISSUES]:
            with skip_on_status(301, 403, *GONE):
                place = Place(repo_id=self._pull.repo_id, kind="issue", number=number)
                issue = await self._forge.topic(place)
                whole = f"#{number}: {issue.subject.title}\n\n{issue.body.text}"
                shown = await asyncio.to_thread(clean, whole[: 10 * LONGEST_ISSUE])
                texts.append(clipped(self._gateway.mask(shown), LONGEST_ISSUE))
        return texts


def _settings(mirror: Mirror, repo: Repo, head: Head) -> tuple[str, coverage.Skip, list[str]]:
    """Read the review points and the files to skip. A mistake is named, and stops no review."""
    git, default, base = mirror.git, mirror.tip(repo.default_branch), mirror.tip(head.base_branch)
    settings, points, attributes, mistakes = repo_file.ReviewSettings(), "", "", []
    try:
        if default and (file := repository.read(git, default, repo_file.FILE)):
            settings = repo_file.review_settings(repo_file.parse(file.content)[0])
        if path := settings.points:
            file = repository.read(git, base, path) or repository.read(git, default, path)
            if file is None:
                raise repo_file.BadRepoFile(f"review.points: there is no file {path}")
            points = clipped(repo_file.decode(file.content).strip(), LONGEST_POINTS)
    except (repo_file.BadRepoFile, Refusal) as error:
        mistakes.append(str(error))
    with suppress(Refusal):
        if file := repository.read(git, base, ".gitattributes"):
            attributes = file.content.decode("utf-8-sig", "replace")
    return points, coverage.skipping(settings.ignore, attributes), mistakes
