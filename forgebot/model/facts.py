"""What the state machine is told of the world outside its thread."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from forgebot.clock import Epoch
from forgebot.config.settings import Policy
from forgebot.forges.model import Place
from forgebot.model.command_table import ThreadCommand
from forgebot.model.run_options import UNTUNED, Tuning

CHECKOUT = "checkout:"
"""Begins the name of a repository's cooldown, `checkout:FORGE:REPO_ID`. No agent's has a colon."""
STALLED, PROBING = "stalled", "probing"
"""The endings of such a cooldown: the repository rests, or one run is trying it again."""


@dataclass(frozen=True)
class Cooldown:
    """An agent's or a repository's rest: until when, why, and how many it has had in a row."""

    until: float
    ending: str
    strikes: int


@dataclass(frozen=True)
class AgentMenu:
    """The models and levels of effort that a request may pick for one agent."""

    models: Sequence[str] = ()
    efforts: Sequence[str] | None = ()
    """None where the gateway cannot know the levels, so that any word is passed on."""
    configured: Tuning = UNTUNED
    kept: Sequence[str] = ()
    """Which of `model` and `effort` a resumed conversation keeps if it is given no other."""


@dataclass(frozen=True)
class Spending:
    """The runs and dollars that count toward a daily cap."""

    runs: int = 0
    usd: float = 0


@dataclass(frozen=True, kw_only=True)
class PluginStatus:
    """What a plugin has going on in a thread."""

    words: str
    """One line of plain text."""
    waits: bool = True
    """Whether the thread counts as waiting, not idle, while no run is under way."""
    details: str = ""
    """Markdown, for `/status`. Without it, `words` is shown."""
    minds_pulls: bool = False
    """The plugin looks after the thread's pull requests, so their conflicts are left to it."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """A snapshot of the time, settings, host and spending, taken for one decision."""

    now: float
    epoch: Epoch = field(default_factory=Epoch)
    thread_id: str
    forge: str = ""
    home: Place
    handle: str
    policy: Policy
    steers: Mapping[str, bool]
    """Every configured agent, and whether it can take a message in the middle of a turn."""
    with_protocol: Collection[str] = ()
    """The agents that speak a protocol, and so can be asked to finish their work."""
    public_url: str | None = None
    host: str
    menus: Mapping[str, AgentMenu] = field(default_factory=dict)
    join_options: tuple[str, ...] = ()
    """What `aaau` needs to reach that host."""
    lacking: Collection[str] = ()
    """The agents that the host does not have."""
    silence: str | None = None
    """The text that tells the thread that its host does not answer, while that is so."""
    departure: str = "can no longer take it"
    """Why the thread would leave the host that has its workspace."""
    is_renamed: bool = False
    """The host that has its workspace is taken to be this one, under an earlier name."""
    lines: Sequence[str] = ()
    """Every host on which a free slot would do."""
    has_slot: bool = True
    """Whether a slot is free, and no thread has waited longer for it."""
    contended: bool = False
    """Other threads wait for a slot."""
    hold: str | None = None
    """Why nothing may start at the moment."""
    cooldowns: Mapping[str, Cooldown] = field(default_factory=dict)
    users_today: Mapping[str, Spending] = field(default_factory=dict)
    repo_today: Spending = field(default_factory=Spending)
    plugin_statuses: Sequence[PluginStatus] = ()
    plugin_lines: tuple[str, ...] = ()
    """The plugins' lines for the status comment of the run that is under way."""
    plugin_commands: Sequence[ThreadCommand[object]] = ()
    stopped: int = 0
    """How many plugins have just cancelled something at a `/stop`."""

    @property
    def checkout_key(self) -> str:
        """The name in `cooldowns` of the thread's repository."""
        return f"{CHECKOUT}{self.forge}:{self.home.repo_id}"
