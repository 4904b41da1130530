"""What the state machine is told of the world outside its thread."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from forgebot.clock import Epoch
from forgebot.config.settings import Policy
from forgebot.forges.model import Place
from forgebot.model.command_table import ThreadCommand


@dataclass(frozen=True)
class Cooldown:
    until: float
    ending: str
    strikes: int


@dataclass(frozen=True)
class Spending:
    runs: int = 0
    usd: float = 0


@dataclass(frozen=True, kw_only=True)
class PluginStatus:
    """What a layer has going on in a thread."""

    words: str
    """One line of plain text."""
    waits: bool = True
    """While no run is under way, the thread is waiting, not idle."""
    details: str = ""
    """Markdown, for `/status`. Without it, `words` is shown."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    now: float
    epoch: Epoch = field(default_factory=Epoch)
    thread_id: str
    home: Place
    handle: str
    policy: Policy
    steers: Mapping[str, bool]
    """For every known agent, whether a message can join its turn."""
    host: str
    join_options: tuple[str, ...] = ()
    """What `aaau` needs to reach that host."""
    lacking: Collection[str] = ()
    """The agents that it does not have."""
    silence: str | None = None
    """While it does not answer: how long it is waited for."""
    departure: str = "can no longer take it"
    """Why the thread would leave the host that has its workspace."""
    is_renamed: bool = False
    """The host that has its workspace is taken to be this one, under an earlier name."""
    lines: Sequence[str] = ()
    """Every host on which a free slot would do."""
    has_slot: bool = True
    """One is free, and no thread has waited longer for it."""
    contended: bool = False
    """Other threads wait for a slot."""
    hold: str | None = None
    """Why nothing may start at the moment."""
    cooldowns: Mapping[str, Cooldown] = field(default_factory=dict)
    users_today: Mapping[str, Spending] = field(default_factory=dict)
    repo_today: Spending = field(default_factory=Spending)
    plugin_statuses: Sequence[PluginStatus] = ()
    plugin_commands: Sequence[ThreadCommand[object]] = ()
    stopped: int = 0
    """How many things the layers have just dropped at a `/stop`."""
