"""The `Gateway` object, which holds what the parts of a running gateway share."""

from typing import TYPE_CHECKING, Any, TypeVar

from sqlmodel import Session

from forgebot import forges
from forgebot.access.gate import Gate
from forgebot.config import agents
from forgebot.config.settings import Policy, Settings
from forgebot.engine import Engine
from forgebot.forges.stalls import Stalls
from forgebot.host import Host
from forgebot.masking import mask, without_colour
from forgebot.plugin import Plugin
from forgebot.store import flags
from forgebot.store.database import Database, postgres_at
from forgebot.store.soundness import Soundness
from forgebot.store.tables import RepoRow
from forgebot.webhook_recorder import Recorder

if TYPE_CHECKING:
    from forgebot.store.postgres import Server

T = TypeVar("T")


def postgres_of(settings: Settings) -> "Server | None":
    """Return the configured PostgreSQL server, or None when the gateway uses SQLite."""
    url = settings.server.database_url
    return postgres_at(url.value) if url else None


def _shared_engine(postgres: "Server") -> Engine:
    from forgebot.engine.shared import SharedEngine

    return SharedEngine(postgres)


class Gateway:
    """The settings, database, engine, forges, hosts and plugins of one gateway process."""

    signing_key: bytes

    def __init__(self, settings: Settings, *, dry_run: bool = False) -> None:
        self.settings = settings
        self.dry_run = dry_run
        postgres = postgres_of(settings)
        self.engine = _shared_engine(postgres) if postgres else Engine()
        self.db = Database(settings.server.data_dir, self.engine.wake, postgres)
        self.soundness = Soundness(self.db)
        self.recorder = Recorder(self.db)
        self.forges = {name: forges.connect(name, table) for name, table in settings.forges.items()}
        self.stalls = Stalls()
        self.gates = {name: Gate(forge, self.db) for name, forge in self.forges.items()}
        self.hosts = {
            n: Host(t, settings.server.internal_listen) for n, t in settings.hosts.items()
        }
        self.profiles = agents.profiles(settings)
        self.plugins: list[Plugin] = []
        self.closing = False
        self.config_problem: dict[str, Any] | None = None
        """Why the config file is not in force as it is saved, in the form of `Plugin.problems`."""
        tables = [settings.runs, *settings.repos.values()]
        server = settings.server
        held = server.admin_token, server.viewer_token, server.database_url
        applications = [table.oauth_client_secret for table in settings.forges.values()]
        self._secrets = [
            *agents.secret_values(*(table.env for table in tables)),
            *agents.secret_values(*(table.env for table in settings.agents.values())),
            *(token.value for token in (*held, *applications) if token),
            *(channel.url.value for channel in settings.channels.values()),
            *(postgres.passwords if postgres else ()),
        ]
        self.keep_source_tokens()

    @property
    def has_lone_bridge(self) -> bool:
        """Whether the only host is on this machine, so that a bridge out of reach has stopped."""
        return [host.settings.url for host in self.hosts.values()] == [None]

    async def open(self) -> None:
        """Load the signing key and each forge's access state. Call it before serving."""
        self.signing_key = await self.db.write(flags.signing_key)
        for gate in self.gates.values():
            await gate.open()

    async def close(self) -> None:
        await self.engine.close()
        for host in self.hosts.values():
            await host.bridge.close()
        for forge in self.forges.values():
            await forge.close()
        self.db.close()

    def policy(self, db: Session, forge: str, repo_id: str) -> Policy:
        """Return the settings for a repository's runs. A renamed one keeps its old settings."""
        repo = db.get(RepoRow, (forge, repo_id)) if self.settings.repos else None
        return self.settings.policy(forge, *((repo.name, repo.allowed_as) if repo else ()))

    def plugins_of(self, kind: type[T]) -> list[T]:
        """List the plugins that also implement the hooks of `kind`, in order."""
        return [plugin for plugin in self.plugins if isinstance(plugin, kind)]

    def keep_secret(self, value: str) -> None:
        """Add a value to those that `mask` hides."""
        self._secrets.append(value)

    def keep_source_tokens(self) -> None:
        """Add the event sources' current tokens to the values that `mask` hides."""
        tokens = {each.secret.value for each in self.settings.sources.values() if each.secret}
        self._secrets += tokens.difference(self._secrets)

    def mask(self, text: str) -> str:
        """Replace every secret that the gateway knows with asterisks."""
        held = (secret for forge in self.forges.values() for secret in forge.secrets())
        return mask(text, [*self._secrets, *held])

    def for_forge(self, text: str) -> str:
        """Prepare text that people will read on a forge: no secrets, and no colour codes."""
        # Colour codes go first, since one may stand in the middle of a secret.
        return self.mask(without_colour(text))


class GatewayPlugin(Plugin):
    """A plugin that holds the gateway which it extends. Features subclass this."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
