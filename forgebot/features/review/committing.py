"""Makes and pushes the commits of `/apply` and `/remember`, with no model."""

from collections import defaultdict

from msgspec.structs import replace

from forgebot.access import basis, present
from forgebot.config.repo_file import DECISIONS
from forgebot.errors import Refusal
from forgebot.features.review import edits, jobs, wording
from forgebot.features.review.reviewing import Outcome
from forgebot.features.review.state import Job
from forgebot.forges.model import Bot, Repo
from forgebot.gateway import Gateway
from forgebot.mirrors import commits
from forgebot.mirrors.commits import File, NewCommit
from forgebot.mirrors.mirror import Mirror
from forgebot.model import checkout
from forgebot.model.grant import Grant
from forgebot.proxy import own_push
from forgebot.runs import launch, review_requests
from forgebot.services.findings import records, repository
from forgebot.services.findings.model import Finding
from forgebot.store.database import Transaction
from forgebot.store.tables import ThreadRow


async def apply(gateway: Gateway, thread: ThreadRow, job: Job) -> Outcome:
    """Commit some findings' suggestions to the pull request's branch: all of them, or none."""
    forge, (repo, bot) = gateway.forges[thread.forge], await _repo_and_bot(gateway, thread)
    subject = await forge.subject(job.place)
    if not (subject.is_open and (head := subject.head)):
        raise Refusal(wording.CLOSED)
    known = await gateway.db.read(lambda db: records.load(db, thread.id, job.place))
    wanted = [known[name] for name in job.ids]
    source = checkout.Source(
        forge=thread.forge,
        forge_url=forge.settings.url,
        bot=bot,
        repo=repo,
        number=thread.number,
        place=job.place,
        location=subject.url,
        head=head,
        head_holder=await launch.head_holder(forge, repo, head),
    )
    policy = await gateway.db.read(lambda db: gateway.policy(db, thread.forge, repo.id))
    grant, _ = checkout.plan(source, policy, thread.id, 0, "")
    if not (branch := grant.fork.branch if grant.fork else grant.head_branch):
        if head.repo_id != repo.id:
            raise Refusal("This fork's branch is not open to pushes from the bot.")
        raise Refusal("The bot may not push to this pull request's branch.")

    def make(mirror: Mirror, repo: Repo) -> NewCommit | None:
        view = repository.moved(mirror, head, wanted)
        if job.commit and mirror.git.lookup("merge-base", job.commit, head.commit) == job.commit:
            return None  # An earlier try has got through after all.
        by_file: dict[str, list[Finding]] = defaultdict(list)
        for finding in map(view.follow, wanted):
            edits.require_suggestion(finding)
            if not finding.is_placed:
                raise edits.changed_lines(finding)
            by_file[finding.file].append(finding)
        files = {}
        for path, findings in by_file.items():
            if (file := repository.read(mirror.git, head.commit, path)) is None:
                raise edits.changed_lines(findings[0])
            files[path] = File(file.mode, edits.with_suggestions(file.content, findings))
        message = _signed(wording.commit_message(wanted), bot, job)
        return commits.make(mirror.git, head.commit, files, message, bot)

    if made := await repository.inspect(gateway, thread, head.commit, make):
        await _push(gateway, thread, job, grant, branch, made, head.commit)
    commit = made.id if made else job.commit

    def finish(tx: Transaction, job: Job) -> None:
        known = records.load(tx, thread.id, job.place)
        for name in job.ids:
            known[name].applied_in = commit
        records.save(tx, thread.id, job.place, known)
        jobs.end(tx, thread, job, f"Applied {', '.join(job.ids)} in {commit[:10]}.")

    return finish


async def remember(gateway: Gateway, thread: ThreadRow, job: Job) -> Outcome:
    """Open a pull request that adds a line to the team's decisions."""
    forge, (repo, bot) = gateway.forges[thread.forge], await _repo_and_bot(gateway, thread)
    # A branch outside the thread's own, so that no run mistakes this for the thread's work.
    grant = Grant(
        forge=thread.forge,
        repo_id=repo.id,
        repo_name=repo.name,
        default_branch=repo.default_branch,
        place=job.place,
        number=0,
        job=f"decision-{job.id}",
    )
    branch = grant.own_branch
    if not (tip := await forge.code.tip(repo.id, repo.default_branch)):
        raise Refusal("The repository needs a first commit, from a person.")

    def make(mirror: Mirror, repo: Repo) -> NewCommit:
        old = repository.read(mirror.git, tip, DECISIONS) or File("100644", b"")
        files = {DECISIONS: File(old.mode, edits.with_decision(old.content, job.text))}
        return commits.make(mirror.git, tip, files, _signed("Record a decision", bot, job), bot)

    if not (job.commit and await forge.code.tip(repo.id, branch)):
        made = await repository.inspect(gateway, thread, tip, make)
        await _push(gateway, thread, job, grant, branch, made, "0" * len(tip))
    title, text = wording.proposal(job, forge.pulls.sign if job.place.kind == "pull" else "#")
    pull = await forge.open_pull(repo.id, branch, repo.default_branch, title, text)

    def finish(tx: Transaction, job: Job) -> None:
        review_requests.queue(tx, thread.id, pull.place.number, job.message.author)
        jobs.end(tx, thread, job, f"Proposed in {pull.url}. It counts once that is merged.")

    return finish


async def _repo_and_bot(gateway: Gateway, thread: ThreadRow) -> tuple[Repo, Bot]:
    forge, gate = gateway.forges[thread.forge], gateway.gates[thread.forge]
    return await present.allowed_repo(forge, gate, thread.repo_id), await gate.bot()


async def _require_standing(gateway: Gateway, thread: ThreadRow, job: Job) -> None:
    """Refuse a command that was taken back while it waited, or whose author lost the right."""
    forge, gate, bases = (
        gateway.forges[thread.forge],
        gateway.gates[thread.forge],
        job.message.bases,
    )
    now = await present.look(forge, gate, await forge.repo(thread.repo_id), bases)
    if lapse := basis.first_lapse(bases, now):
        raise Refusal(f"{basis.SINCE}{lapse.reason}.")


async def _push(
    gateway: Gateway,
    thread: ThreadRow,
    job: Job,
    grant: Grant,
    branch: str,
    made: NewCommit,
    old: str,
) -> None:
    """Push a commit, having first noted it, so that a later try can tell whether it arrived."""

    def note(tx: Transaction) -> None:
        stored = jobs.find(tx, job.id)
        if stored is None or stored.stage != "new":
            raise Refusal("The thread was stopped.")
        jobs.save(tx, thread, replace(stored, commit=made.id))

    if job.has_waited:
        await _require_standing(gateway, thread, job)
    await gateway.db.write(note)
    await own_push.send(gateway, thread.id, job.id, grant, branch, old, made)


def _signed(message: str, bot: Bot, job: Job) -> str:
    co_author = bot.co_author(job.message.author)
    return f"{message}\n\nCo-authored-by: {co_author}" if co_author else message
