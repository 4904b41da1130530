"""What a runner is given when it starts: its checkout, its rights and its environment."""

from msgspec import Struct

from forgebot_agents.profiles import Profile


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
    """The agent that will probably be started, whose driver is imported ahead of the prompt."""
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
