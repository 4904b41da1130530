"""What the gateway knows of one thread. It is stored, so fields are only ever added."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from forgebot.access.basis import Basis, of_account
from forgebot.clock import Epoch
from forgebot.forges.model import Account, Head, Place
from forgebot.model.run_options import PLAIN, UNTUNED, ResumePoint, RunOptions, Tuning
from forgebot.model.work import Progress, Work
from forgebot_agents.wire import Executed, Usage

FIRST_PATIENCE_SECONDS = 20

Result = Literal["done", "failed", "cancelled"]
Phase = Literal[
    "queued",  # for a slot or a host
    "waiting",  # for an agent's limit, a daily cap or a stalled checkout to pass, or for more money
    "starting",  # the runner is being launched, or prepares the workspace
    "working",
    "held",  # a person has the controls
    "ending",  # the session is closing; with no outcome, the run then goes on without it
]


class Request(Struct, kw_only=True):
    """A message that is not yet done, failed or cancelled."""

    id: str
    texts: tuple[str, ...]
    """The ids of the messages whose text it stands for: its own, or those that `/retry` repeats."""
    author: Account
    place: Place
    url: str = ""
    agent: str | None = None
    head: Head | None = None
    issue_branch: str | None = None
    """The branch field of its issue as it came with the message. None once it has had to wait."""
    options: RunOptions = field(default=PLAIN, name="terms")
    follows: ResumePoint | None = None
    typed_in: str | None = None
    """The run in whose terminal it was typed."""
    tuning: Tuning = UNTUNED
    stray_option: str | None = None
    is_plain_reply: bool = False
    """It has no mention, so the agent may decide that it was meant for someone else."""
    joined: bool = False
    """Whether it belongs to the current run, not to the next."""
    prompt: str | None = None
    """The id of the prompt in which the current attempt was given it."""
    taken: bool = False
    """Whether the agent has confirmed that it got that prompt."""
    answered: bool = False
    held_answer: str | None = None
    """Its answer, while it stays open only to see that the agent's work is pushed."""
    heard_by: str | None = None
    """The agent whose conversation already holds its text."""
    crashes: int = 0
    bases: tuple[Basis, ...] | None = None
    """What must still hold when it starts. None if release 0.2.0 stored it."""
    checked_at: float = 0
    """When its bases were last known to hold, or 0 if it has waited since."""
    retried_by: Account | None = None
    retry_bases: tuple[Basis, ...] = ()
    """The bases of the `/retry` that repeats it."""
    goes_with: str | None = None
    """The request whose run it must join, since `/retry` repeats the two together."""

    @property
    def rests_on(self) -> tuple[Basis, ...]:
        own = of_account(self.author) if self.bases is None else self.bases
        return (*own, *self.retry_bases)

    @property
    def payer(self) -> Account:
        """The user whose daily caps it counts toward."""
        return self.retried_by or self.author


class Attempt(Struct, kw_only=True):
    """One agent's try within a run. A fallback makes another."""

    number: int
    agent: str
    resumed: bool
    took_a_prompt: bool = False


class Handoff(Struct, frozen=True, kw_only=True):
    """An account of an agent's unfinished work, for the agent that takes over."""

    agent: str
    ending: str
    account: str


class Outcome(Struct, frozen=True):
    """How a run ended, with a sentence for its status comment."""

    result: Result
    summary: str = ""
    caveat: str = ""
    """Why a run that is done has not delivered everything, in a few words."""

    @property
    def words(self) -> str:
        """The summary and the caveat, for lists and history."""
        return f"{self.summary} But {self.caveat}.".strip() if self.caveat else self.summary


class Budget(Struct, kw_only=True):
    """Where a run stands with `max_usd_per_run`."""

    approved: float = 0
    """What it had spent when a person last allowed more. Its allowance counts from there."""
    interim: dict[int, Usage] = {}
    """Rough figures of each attempt's current turn."""
    is_asking: bool = False
    has_asked: bool = False
    remark: str | None = None
    """What the person said with their yes, which may be empty, until an agent is told."""
    unpriced: list[str] = []
    """The models that the status comment has named as having no known price."""


class Run(Struct, kw_only=True):
    """One stretch of work on a thread, with one status comment. A thread has one at a time."""

    id: str
    place: Place
    """Where its status comment stands."""
    opener: str
    requester: Account
    sequence: list[str]
    generation: int
    opened_at: float
    seconds_left: float
    options: RunOptions = field(default=PLAIN, name="terms")
    conversations: dict[str, str] = {}
    """The conversation that the run has used with each agent. An isolated run knows no others."""
    tunings: dict[str, Tuning] = {}
    """The model and effort that were picked, by agent. A fallback keeps its own."""
    notices: list[str] = []
    """Lines for the status comment about options that could not apply, and about the checkout."""
    plugin_lines: tuple[str, ...] = ()
    """The plugins' lines for the status comment, such as the hosts that were blocked."""
    unseen_commits: tuple[str, ...] = ()
    """What origin had before the run, but the workspace could not take in."""
    executed: list[Executed] = []
    epoch: Epoch = Epoch()
    phase: Phase = "queued"
    reason: str | None = None
    """Why the run is queued or waiting."""
    not_before: float | None = None
    started_at: float | None = None
    deadline: float | None = None
    """When the timeout strikes. None while its clock is stopped."""
    session: str | None = None
    sessions: int = 0
    launched: bool = False
    false_starts: int = 0
    launch_delays: int = 0
    patience: float = FIRST_PATIENCE_SECONDS
    """The seconds for which its session may wait for the forge as it starts."""
    is_probe: bool = False
    """It has the turn to try a repository whose checkouts have stalled."""
    commit: str | None = None
    attempt: Attempt | None = None
    attempts: int = 0
    prompts: int = 0
    agent: str | None = None
    unlaunchable: dict[str, str] = {}
    skipped: dict[str, str] = {}
    """Why each agent that came earlier in the sequence is not the one at work."""
    handoffs: list[Handoff] = []
    answered: dict[str, str] = {}
    """The run's finished messages, with the agent that did each. A successor is told of them."""
    died_at_start: list[str] = []
    forgetful: list[str] = []
    """The agents that had lost their conversation."""
    steered_by: list[str] = []
    askers: tuple[Basis, ...] = ()
    """The users whose requests an agent was given."""
    dropped: list[str] = []
    """Lines for the status comment about requests that will not run."""
    check_failed_at: float = 0
    shell_for: str | None = None
    shell_request: Request | None = None
    """The `/shell` that is still to be opened, kept so that it can be checked again."""
    holder: str | None = None
    handed_back: bool = False
    held_by: list[str] = []
    outcome: Outcome | None = None
    is_unannounced: bool = False
    """A plain reply started the run, and its status comment is still held back."""
    first_prompt_at: float | None = None
    is_declined: bool = False
    """The agent has found that all it was given so far was meant for someone else."""
    kill_at: float | None = None
    revoked: bool = False
    silence: str | None = None
    """The text that says that the session's host does not answer, while that is so."""
    is_setting_up: bool = False
    work: Work = field(default_factory=Work)
    progress: Progress = field(default_factory=Progress)
    progress_at: float | None = None
    """When the status comment last showed new progress."""
    usage: dict[int, Usage] | None = None
    """What each attempt has spent. None for a run that began before this was counted."""
    budget: Budget = field(default_factory=Budget)

    @property
    def resume_point(self) -> ResumePoint:
        return ResumePoint(
            run_id=self.id,
            askers=self.askers,
            place=self.place,
            options=replace(self.options, fresh=False),
            agent=self.agent,
            conversation=self.conversations.get(self.agent or ""),
            tuning=self.tunings.get(self.agent or "", UNTUNED),
        )


class Repeatable(Struct, frozen=True):
    """The last request of a thread, as `/retry` repeats it."""

    texts: tuple[str, ...]
    agent: str | None
    options: RunOptions = field(default=PLAIN, name="terms")
    head: Head | None = None
    place: Place | None = None
    tuning: Tuning = UNTUNED
    requests: tuple[Request, ...] = ()
    """Each message by itself. Release 0.2.0 stored only the fields above."""


class ThreadState(Struct, kw_only=True):
    """All that the state machine remembers of a thread."""

    requests: list[Request] = []
    run: Run | None = None
    runs: int = 0
    host: str | None = None
    has_moved: bool = False
    """The thread has moved to another host, and no agent has been told yet."""
    hosts_left: list[str] = []
    """The hosts that the thread has moved away from. Each may still have its workspace."""
    generation: int = 0
    conversations: dict[str, str] = {}
    picks: dict[str, Tuning] = {}
    """The picked model and effort that each of those conversations has, by its id."""
    last_agent: str | None = None
    last_session: str | None = None
    last_outcome: Outcome | None = None
    last_request: Repeatable | None = None
    ended_at: float | None = None
    addressed_by: list[str] = []
    askers: tuple[Basis, ...] = ()
    """The users behind the last run that could push. A round of CI fixes needs their rights."""
    ended_with_question: bool = False
    """The agent's last answer ended in a question, so that a mere "OK" may be a yes."""
    muted: bool = False
    stopped_early_by: str = ""
    """The URL of the last `/stop` that ended something before its own turn to be read."""
    least_number: int = 0
    """After a restore, new runs and workspaces count from here, above any that it has forgotten."""
    unattended: int = 0
    """Messages from programs since a person last wrote."""
    fix_rounds: int = 0
    issue_branch: str = ""
    """The issue's branch field when the thread was opened. It spares the first run a request."""
    branch: str | None = None
    """The bot's latest branch for this thread."""
    has_only_talked: bool = False
    """No run has tried to push yet. It is False where that is unknown, as for release 0.2.0."""
    told: list[str] = []
    """The marks of the unpushed work that a status comment has named."""

    @property
    def joined(self) -> list[Request]:
        """The open requests that belong to the current run."""
        return [request for request in self.requests if request.joined]

    @property
    def in_flight(self) -> list[Request]:
        """The requests that have been sent to the current attempt."""
        return [request for request in self.requests if request.prompt]

    @property
    def in_turn(self) -> list[Request]:
        """The requests that the agent has confirmed or, until it confirms one, all those sent."""
        return [request for request in self.in_flight if request.taken] or self.in_flight
