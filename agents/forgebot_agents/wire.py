"""What the gateway and a runner say to each other.

A runner of the previous release must be able to finish, so fields are only ever added, with
defaults. Both sides ignore fields that they do not know.

The runner reads one `Launch` from descriptor 3. With `Authorization: Bearer <runner_token>` it then

- long-polls `GET {gateway}/runner/commands?after=N`, which answers with a list of `Order`, and
- posts a list of `Report` to `POST {gateway}/runner/events`, which answers 204.

Both are numbered from 1 without gaps, so that either can be repeated. A 401 means that the session
was revoked: the runner ends its agent and exits.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from forgebot_agents.profiles import Profile

LAUNCH_DESCRIPTOR = 3
LONG_POLL_SECONDS = 25
CHECKOUT_HEADER = "Forgebot-Checkout"
"""Marks the runner's own fetches, which it repeats if they fail."""
MAX_REPORT_BYTES = 8 * 1024 * 1024
MAX_REPORTS = 1000
"""The most reports in one request. `MAX_REPORT_BYTES` is also for one request."""
MAX_ANSWER_CHARACTERS = 1_000_000
MAX_LEFTOVERS = 250
MAX_LOGIN_TOKENS = 200
MAX_MODEL_CHARACTERS = 200
MAX_REPO_FILE = 1024 * 1024


class EndedPull(Struct, frozen=True, kw_only=True):
    """A pull request that was merged or closed, so that new work must not repeat its commits."""

    url: str
    branch: str
    ref: str
    """The forge's read-only ref for it, such as `refs/pull/7/head`."""
    commit: str
    is_merged: bool


class Checkout(Struct, frozen=True, kw_only=True):
    """Which workspace a session works in, and what belongs in it."""

    workspace: str
    """The folder's name, the same for every run of a thread."""
    has_repository: bool = True
    """If not, the workspace is a plain folder, and nothing is fetched."""
    generation: int = 0
    """Goes up at `/reset`. A workspace of an older generation is made afresh."""
    disposable: bool = False
    """Whether the workspace is made afresh for each session and removed after it."""
    cache: str
    """Names the object cache, the same for every thread of a repository."""
    remote: str
    """`origin`: the gateway's git proxy. It takes the agent's token as a password."""
    forge_url: str = ""
    """URLs that start with this, as in `.gitmodules`, are rewritten to start with `proxy_url`."""
    proxy_url: str = ""
    forge_ssh_urls: tuple[str, ...] = ()
    """Prefixes such as `git@git.example.org:`, rewritten in the same way."""
    default_branch: str
    branch: str
    """The local branch. It follows origin's branch of that name, else starts from the base."""
    source_ref: str | None = None
    """The ref to follow instead, for a pull request whose head is not a branch of origin."""
    commit: str | None = None
    """The commit of `source_ref` that the requester saw. Nothing newer is checked out."""
    trusted_branch: str | None = None
    """The branch that supplies agents' project settings and hooks, when the code is a stranger's.
    """
    merge_with: str | None = None
    """A commit to merge into a disposable workspace. A merge that fails is undone."""
    author_name: str
    author_email: str
    co_author: str = ""
    """The `Name <address>` that the run's commits credit, if any."""
    base_branch: str | None = None
    base_named_by: str = ""
    """Where somebody set the base. If nobody did and it is gone, the default branch stands in."""
    spare_branches: tuple[str, ...] = ()
    """Names to use if origin's branches rule `branch` out. With none, it is used regardless."""
    is_new_branch: bool = False
    """Whether no run of the thread has had `branch`, so that origin's may be somebody else's."""
    ended: tuple[EndedPull, ...] = ()
    """The thread's latest merged or closed pull requests, newest first."""
    patience_seconds: float = 600
    """How long a fetch may receive nothing, or wait for another run's."""

    @property
    def base(self) -> str:
        """The branch that new work starts from."""
        return self.base_branch or self.default_branch


class BuildRights(Struct, frozen=True, kw_only=True):
    """What the build of a repository's environment gets, in place of a run's token and `env`."""

    token: str
    """It only fetches with git."""
    env: dict[str, str] = {}
    network: tuple[str, ...] = ()
    logins: tuple[str, ...] = ()
    """Agents' folders, from the home, that `env` does not tell of. The build must not see them."""


class Launch(Struct, frozen=True, kw_only=True):
    """Everything secret or fixed for one session. It is never stored, and never in arguments."""

    session: str
    thread: str
    """The thread's name as people read it, such as `home:alice/widgets#12`."""
    location: str
    """The thread's URL, given to the agent as `FORGEBOT_LOCATION`."""
    gateway: str
    runner_token: str
    agent_token: str
    checkout: Checkout
    agents: dict[str, Profile]
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    """Values to mask in the transcript and in reports, beside the two tokens."""
    setup: tuple[str, ...] = ()
    teardown: tuple[str, ...] = ()
    sandbox: bool = True
    sealed: bool = False
    """The sandbox also has its own network and home, and no API key. `sandbox` is true then."""
    network: tuple[str, ...] = ()
    """The hosts that the operator lets a sealed run reach."""
    granted: tuple[str, ...] = ()
    """The public hosts that people have allowed so far. An `Allow` replaces them."""
    network_requests: bool = False
    """Whether the agent can ask for more."""
    visible: tuple[str, ...] = ()
    """More files and folders that a sealed run may read. They may begin with `~/`."""
    hidden: tuple[str, ...] = ()
    """More paths that the sandbox hides where they exist, such as the bridge's socket."""
    read_only: bool = False
    """Agents get their read-only mode where they have one, and cannot write the workspace."""
    disk_gb: float = 0
    """The most that the workspace, the sealed home and temporary files may hold. 0 is no limit."""
    has_budget: bool = False
    """Whether the gateway wants interim usage, to stop the run within a turn."""
    stall_seconds: float = 1800
    """An agent that is working and silent for this long is ended. 0 is no limit."""
    abandon_seconds: float = 1800
    """A person's session with no input or output for this long ends by itself."""
    tool_servers: tuple[str, ...] = ()
    """MCP servers for the agent. `forgebot-agent NAME --mcp` serves each over pipes."""
    shell: bool = True
    """Whether an agent in a read-only run may run commands."""
    by_stranger: bool = False
    """The run is on a stranger's event or code, so `shell` holds only with no login in reach."""
    may_test: bool = False
    """A reviewer may run the code, and so write in its throwaway checkout, as builds do."""
    writing_tools: tuple[str, ...] = ()
    """The tools that change something on the forge, and that a read-only run has the right to."""
    build: BuildRights | None = None
    """Set if the gateway answers `Described`, so that the repository's environment can be used."""
    likely_agent: str = ""
    """The agent that will probably be started, whose driver can be imported during the checkout."""
    wants_story: bool = False
    """Whether the gateway takes `Transcribed` and `Changed`."""


class Prompt(Struct, frozen=True):
    """One message for the agent."""

    id: str
    """A UUID."""
    text: str


class Service(Struct, frozen=True):
    """A program that lives as long as a run, and the port on which it will listen, if any."""

    command: tuple[str, ...]
    port: int | None = None


class Environment(Struct, frozen=True, kw_only=True):
    """A repository's `[environment]` table, checked and with its defaults filled in."""

    setup: tuple[tuple[str, ...], ...] = ()
    inputs: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()
    timeout_seconds: float = 1200


class BuildOrder(Struct, frozen=True, kw_only=True):
    """What `forgebot_agents.environments` reads from descriptor 3: build this commit's table."""

    launch: Launch
    table: Environment
    commit: str
    state: str = ""
    """The state of the commit's inputs, if the sender knows it."""
    is_forced: bool = False


# Commands


class Equip(Struct, tag="equip", frozen=True, kw_only=True):
    """Answers `Described` with the file's `[environment]`, if it has one, or with its mistake."""

    table: Environment | None = None
    mistake: str = ""


class Start(Struct, tag="start", frozen=True, kw_only=True):
    """Begin an attempt. Any earlier agent of the session is ended first."""

    attempt: int
    agent: str
    conversation: str | None
    note: str
    """How to work here. It precedes the first prompt, or each one for an agent with no memory."""
    prompt: Prompt


class Deliver(Struct, tag="deliver", frozen=True, kw_only=True):
    """Steer the attempt's turn, or begin its next. It is dropped if that attempt has ended."""

    attempt: int
    prompt: Prompt


class OpenShell(Struct, tag="open_shell", frozen=True, kw_only=True):
    """Give the session to a person: the agent's own interface, or a shell if it has none."""

    agent: str
    conversation: str | None


class Execute(Struct, tag="execute", frozen=True, kw_only=True):
    """Run commands in the workspace, with no agent, up to the first that fails."""

    commands: tuple[tuple[str, ...], ...]
    captures: bool = False
    """Standard output is reported whole, instead of being shown."""
    input: str = ""
    """A line for the standard input of each."""


class Push(Struct, frozen=True):
    """A move of a branch that the forge accepted. `old` or `new` is empty if it did not exist."""

    branch: str
    old: str
    new: str


class Survey(Struct, tag="survey", frozen=True, kw_only=True):
    """Ask git what is not pushed and how large these pushes were, and report `Surveyed`."""

    number: int
    pushes: tuple[Push, ...] = ()


class Finish(Struct, tag="finish", frozen=True, kw_only=True):
    """Interrupt and end the agent, run `teardown`, report what is left, and exit with 0."""

    reason: str
    survey: Survey | None = None
    """To be made once the agent has ended, before `teardown`."""


class Allow(Struct, tag="allow", frozen=True, kw_only=True):
    """From now on, these are all the hosts that people have allowed for this sealed run."""

    hosts: tuple[str, ...]


Command = Allow | Equip | Survey | Start | Deliver | OpenShell | Execute | Finish


class Order(Struct, frozen=True):
    """A command from the gateway, with its number in the session's sequence."""

    number: int
    command: Command


# Events


class Usage(Struct, frozen=True, kw_only=True):
    """The tokens and money spent since the last report, never a running total. None is unknown."""

    input_tokens: int | None = None
    """Cached tokens included."""
    output_tokens: int | None = None
    cost_usd: float | None = None
    estimated_usd: float | None = None
    """The part of the cost that the gateway has worked out from tokens."""
    model: Annotated[str, Meta(max_length=MAX_MODEL_CHARACTERS)] = ""
    """Named where the agent reports no cost, so that the gateway can estimate one."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


Ending = Literal[
    "usage_limit",
    "rate_limit",
    "quota",
    "overload",
    "login",
    "unavailable",  # a `command` agent's exit 75
    "launch",  # the program is missing or will not start
    "lost_conversation",
    "overflow",  # the conversation no longer fits the model's context
    "failure",  # the agent says so itself
    "crash",
    "stall",
    "limit",  # of the session's memory or processes
]


class Hello(Struct, tag="hello", frozen=True):
    """The runner has started. It touches nothing until the gateway has stored this first event."""

    surveys: bool = False
    """Whether it answers a `Survey`."""


class TearingDown(Struct, tag="tearing_down", frozen=True):
    """The agent and all of its processes have ended, and the repository's `teardown` begins."""


class Described(Struct, tag="described", frozen=True, kw_only=True):
    """The default branch's `.forgebot.toml` may have an environment. The runner awaits `Equip`."""

    content: bytes


class Equipped(Struct, tag="equipped", frozen=True, kw_only=True):
    """News of the run's environment, which does not stop the run."""

    hosts: tuple[str, ...] = ()
    """The hosts that were reached by the build which the run has copied."""
    detail: str = ""
    """What has gone wrong: a sentence in Markdown, and below it any output."""


class SettingUp(Struct, tag="setting_up", frozen=True):
    """The workspace is checked out, and the repository's `setup` begins."""


class Prepared(Struct, tag="prepared", frozen=True, kw_only=True):
    """The workspace is checked out and `setup` has succeeded."""

    head: str | None
    """The checked-out commit, or None in an empty repository."""
    remark: str = ""
    """What the agent should know, such as that its branch and origin's have diverged."""
    notice: str = ""
    """The lines of the remark that the thread is told too, in Markdown."""
    branch: str | None = None
    """The branch that was chosen, where the checkout had spare ones."""
    unseen: tuple[str, ...] = ()
    """Commits on origin that the workspace's branches have never had. No push may drop them."""


class PreparationFailed(Struct, tag="preparation_failed", frozen=True, kw_only=True):
    """No agent can run. The runner exits after reporting this."""

    step: Literal["sandbox", "checkout", "setup"]
    detail: str
    stalled: bool = False
    """The checkout ran out of `patience_seconds`, and may well succeed later."""


class Conversing(Struct, tag="conversing", frozen=True, kw_only=True):
    """The agent has a conversation that a later attempt can resume."""

    agent: str
    conversation: str


class TokenFingerprint(Struct, frozen=True, kw_only=True):
    """Enough of a token to recognise it: its last characters, its length and its SHA-256."""

    end: Annotated[str, Meta(min_length=8, max_length=8)]
    length: Annotated[int, Meta(ge=16, le=8192)]
    digest: Annotated[str, Meta(max_length=64)]


class SignedIn(Struct, tag="signed_in", frozen=True, kw_only=True):
    """A sealed agent's login has these tokens, which must not reach the forge."""

    tokens: tuple[TokenFingerprint, ...]


class OverLimit(Struct, tag="over_limit", frozen=True, kw_only=True):
    """The run has passed a limit, such as "20 GB of disk". The runner exits after reporting it."""

    limit: str


class Taken(Struct, tag="taken", frozen=True, kw_only=True):
    """The prompt has entered the agent's conversation."""

    attempt: int
    prompt: str


class Spent(Struct, tag="spent", frozen=True, kw_only=True):
    """An attempt has used more tokens or money."""

    attempt: int
    usage: Usage
    is_interim: bool = False
    """A rough figure from within a turn. The attempt's next exact one replaces all of these."""


ItemState = Literal["pending", "in_progress", "completed", "cancelled"]


class ChecklistItem(Struct, frozen=True, kw_only=True):
    """One step on an agent's to-do list. Its text is one masked line."""

    text: str
    state: ItemState


class Checklist(Struct, tag="checklist", frozen=True, kw_only=True):
    """The agent's own to-do list has changed. This is all of it, and replaces the last one."""

    attempt: int
    items: tuple[ChecklistItem, ...]


class Stepped(Struct, tag="stepped", frozen=True, kw_only=True):
    """The agent's latest tool call, in one line. Not every call is reported."""

    attempt: int
    text: str


class TurnCompleted(Struct, tag="turn_completed", frozen=True, kw_only=True):
    """A turn went well. The agent stays, for prompts still queued or yet to come."""

    attempt: int
    prompts: tuple[str, ...]
    answer: str


class AttemptEnded(Struct, tag="attempt_ended", frozen=True, kw_only=True):
    """The agent is gone. Prompts that no completed turn contained are the gateway's again."""

    attempt: int
    ending: Ending
    detail: str
    reset_at: float | None = None
    """When the provider says that the limit ends, in seconds since the epoch."""
    account: str = ""
    """A short record of what the attempt did, for its successor."""
    limit: str = ""
    """For the ending of that name, which one, such as "200 MiB of memory"."""


LeftoverKind = Literal["changed", "untracked", "commits", "stash", "operation"]


class Leftover(Struct, frozen=True):
    """Something in the workspace that the forge does not have."""

    kind: LeftoverKind
    name: str
    """The path, branch or operation. Empty for a stash, a detached head or further files."""
    count: int
    mark: str
    """A digest that stays the same for as long as the thing does."""


class PushSize(Struct, frozen=True):
    """The commits, files and lines of a push."""

    push: Push
    commits: int = 0
    files: int = 0
    added: int = 0
    removed: int = 0


class Surveyed(Struct, tag="surveyed", frozen=True, kw_only=True):
    """What git answered for the `Survey` of this number."""

    number: int
    left: tuple[Leftover, ...] = ()
    sizes: tuple[PushSize, ...] = ()
    detail: str = ""
    """Why git could not be asked. Nothing else is known then."""


class TranscriptItem(Struct, frozen=True):
    """One masked item of a transcript, of a kind such as `text`, `tool` or `edit`."""

    kind: Annotated[str, Meta(pattern="^[a-z]{1,20}$")]
    text: str


class Transcribed(Struct, tag="transcribed", frozen=True, kw_only=True):
    """The next items of the session's transcript."""

    items: tuple[TranscriptItem, ...]


FileState = Literal["pushed", "unpushed", "uncommitted"]


class FileChange(Struct, frozen=True, kw_only=True):
    """How one file differs from the base. Its `patch` is masked, and has only the hunks."""

    path: str
    state: FileState
    remark: str = ""
    added: int = 0
    removed: int = 0
    patch: str = ""
    is_cut: bool = False


class Changed(Struct, tag="changed", frozen=True, kw_only=True):
    """The workspace's whole diff, which replaces the last one."""

    base: str = ""
    """The branch that it is compared with. Empty for the commit at which the session began."""
    files: tuple[FileChange, ...] = ()
    left_out: int = 0
    detail: str = ""
    """Why git could not be asked. Nothing else is known then."""


class Executed(Struct, tag="executed", frozen=True, kw_only=True):
    """One command of an `Execute` has ended."""

    status: int
    seconds: float
    detail: str
    """The end of what it printed."""
    text: str = ""
    """Its standard output, where that is captured."""


class HostTraffic(Struct, frozen=True, kw_only=True):
    """A sealed run's bytes and connections to one host since the last report."""

    host: str
    sent: int = 0
    received: int = 0
    connections: int = 0
    refusals: int = 0
    is_noise: bool = False
    """Agents call it by themselves and work without it, so its refusal is no news."""


class Traffic(Struct, tag="traffic", frozen=True, kw_only=True):
    """A sealed run has reached hosts, or was refused them."""

    hosts: tuple[HostTraffic, ...]


class Typed(Struct, tag="typed", frozen=True, kw_only=True):
    """A person typed a line. The gateway makes it a message, which returns as a `Deliver`."""

    text: str


class TakenOver(Struct, tag="taken_over", frozen=True):
    """A person typed `/takeover`. The attempt has ended, with no `AttemptEnded`."""


class HandedBack(Struct, tag="handed_back", frozen=True, kw_only=True):
    """The person left, after `TakenOver` or `OpenShell`. The runner waits for the next command."""

    choice: Literal["continue", "finish", "abandoned"]


Event = (
    Hello
    | Described
    | Equipped
    | SettingUp
    | TearingDown
    | Prepared
    | PreparationFailed
    | Conversing
    | SignedIn
    | OverLimit
    | Taken
    | Spent
    | Checklist
    | TurnCompleted
    | AttemptEnded
    | Stepped
    | Surveyed
    | Transcribed
    | Changed
    | Executed
    | Traffic
    | Typed
    | TakenOver
    | HandedBack
)


class Report(Struct, frozen=True):
    """An event from the runner, with its number in the session's sequence."""

    number: int
    event: Event
