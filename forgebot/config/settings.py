"""Every setting, with its default. docs/reference/configuration.md describes them."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from forgebot.config import values
from forgebot.config.forge_kinds import FORGE_KINDS, known_kind
from forgebot.config.hosts import HostSettings
from forgebot.config.rules import Rule, SourceSettings
from forgebot.spans import DAY

Key = tuple[str | int, ...]
Minutes = Annotated[float, Field(gt=0, le=525_600)]
BranchName = Annotated[
    str,
    values.shaped(
        r"(?!refs/)[^\x00-\x20\x7f~^:?*\[\\]+", 'the name of one branch, such as "develop"'
    ),
]
ReviewCause = Literal["requested", "opened", "pushed"]
Replies = Literal["follow", "live", "mentions"]
Action = Literal[
    "delete", "deploy", "shell", "git_push", "install", "migration", "network", "other"
]


class ServerSettings(values.Table):
    """`[server]`: the gateway's addresses, storage and operator tokens."""

    listen: values.Listen = values.Address("127.0.0.1", 8080)
    internal_listen: values.Listen = values.Address("127.0.0.1", 8081)
    public_url: values.Url | None = None
    data_dir: values.FilePath = Path("/var/lib/forgebot")
    database_url: values.Credential | None = None
    admin_token: values.Credential | None = None
    viewer_token: values.Credential | None = None


class ForgeSettings(values.Table):
    """`[forges.NAME]`: how to reach one forge, and who may ask for work there."""

    kind: Annotated[str, values.ANY_CASE, AfterValidator(known_kind)]
    url: values.Url
    api_url: values.Url | None = None
    token: values.Credential | None = None
    app_id: Annotated[int, Field(gt=0)] | None = None
    app_key: values.Credential | None = None
    webhook_secret: values.Credential | None = None
    oauth_client_id: Annotated[str, values.shaped(r"\S+", "the application's id")] | None = None
    oauth_client_secret: values.Credential | None = None
    poll_seconds: Annotated[float, Field(ge=0, le=DAY)] = 60
    allowed_users: list[values.Login] = []
    allowed_teams: list[values.Team] = []
    automated_users: list[values.Login] = []
    allowed_repos: Annotated[list[values.RepoGlob], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.app_id or self.app_key:
            with_apps = [name for name, kind in FORGE_KINDS.items() if kind.has_apps]
            if self.kind not in with_apps or self.token or not (self.app_id and self.app_key):
                kinds = " or ".join(f'"{name}"' for name in with_apps)
                raise ValueError(f"an App takes kind = {kinds}, app_id, app_key and no token")
        elif not self.token:
            raise ValueError("token is missing")
        if bool(self.oauth_client_id) != bool(self.oauth_client_secret):
            raise ValueError("set both oauth_client_id and oauth_client_secret, or neither")
        if not (self.allowed_users or self.allowed_teams):
            raise ValueError("allowed_users must name at least one user, or allowed_teams a team")
        if not (self.webhook_secret or self.poll_seconds):
            raise ValueError("set webhook_secret or poll_seconds, or no mention can arrive")
        return self


class Policy(values.Table):
    """`[runs]`, and each `[repos...]` table that overrides it."""

    sequence: Annotated[list[values.Name], Field(min_length=1)] = ["codex", "claude", "pi"]
    replies: Annotated[Replies, values.ANY_CASE] = "follow"
    sandbox: values.SandboxMode = True
    network: list[values.Destination] = []
    network_requests: bool = False
    visible: list[values.HostPath] = []
    memory_mib: Annotated[int, Field(ge=0, le=2**30)] = 0
    processes: Annotated[int, Field(ge=0, le=2**22)] = 0
    disk_gb: Annotated[float, Field(ge=0, le=1e9)] = 0
    hosts: list[values.Name] = []
    read_repos: list[values.RepoGlob] = []
    setup: list[str] = []
    teardown: list[str] = []
    env: dict[values.VariableName, values.Variable] = {}
    timeout_minutes: Minutes = 180
    stall_minutes: Minutes = 30
    abandon_minutes: Minutes = 30
    max_unattended_runs: Annotated[int, Field(ge=0)] = 5
    instructions: Annotated[str, Field(max_length=20_000)] = ""
    base_branch: BranchName | None = None
    ask_first: list[str] = []
    delivery_labels: bool = True
    room: bool = False
    room_approvals: list[Annotated[Action, values.ANY_CASE]] = []
    room_max_exchanges: Annotated[int, Field(ge=0)] = 30
    on_assignment: bool = True
    review_on: list[Annotated[ReviewCause, values.ANY_CASE]] = ["requested"]
    ci_fix_rounds: Annotated[int, Field(ge=0)] = 0
    conflict_rounds: Annotated[int, Field(ge=0)] = 0
    max_usd_per_run: Annotated[float, Field(gt=0, le=1e9)] | None = None
    daily_runs_per_user: Annotated[int, Field(gt=0)] | None = None
    daily_runs_per_repo: Annotated[int, Field(gt=0)] | None = None
    daily_usd_per_user: Annotated[float, Field(gt=0)] | None = None
    daily_usd_per_repo: Annotated[float, Field(gt=0)] | None = None


class KeySettings(values.Table):
    """One of an agent's `api_keys`: an API key that a sealed run must not see."""

    variable: values.VariableName
    url: values.Url
    url_variable: values.VariableName = ""
    provider: str = ""
    header: Annotated[str, values.shaped(r"[A-Za-z0-9_-]+", "a header's name")] = ""
    routes: list[Annotated[str, values.shaped(r"/\S+", 'a path such as "/chat"')]] = []

    @model_validator(mode="after")
    def _can_be_relayed(self) -> Self:
        if not (self.url_variable or self.provider):
            raise ValueError("set url_variable or provider, or the agent cannot be led to its key")
        return self


class AgentSettings(values.Table):
    """`[agents.NAME]`: a new agent, or overrides of the built-in profile of the same name."""

    protocol: values.Name | None = None
    command: values.Command | None = None
    model: str | None = None
    models: list[
        Annotated[str, values.shaped(r"[^\s,;]+", "a model's name, with no space or comma")]
    ] = []
    effort: str | None = None
    env: dict[values.VariableName, values.Variable] = {}
    interactive: values.Command | None = None
    login: values.Command | None = None
    limit_patterns: list[values.Expression] = []
    ready_pattern: values.Expression | None = None
    context: bool | None = None
    steers: bool | None = None
    dialect: Annotated[Literal["opencode", "gemini"], values.ANY_CASE] | None = None
    network: list[values.Destination] = []
    api_keys: list[KeySettings] = []


class ChannelSettings(values.Table):
    """`[channels.NAME]`: where notifications go."""

    url: values.Credential
    """An Apprise URL, which holds the service's token."""
    links: values.LinkMode = True
    """Whether questions come with links, by which whoever reads the channel can answer.

    With `sign-in`, a link first asks who is there.
    """
    link_hours: Annotated[float, Field(gt=0, le=2160)] = 72


class UpkeepSettings(values.Table):
    """`[upkeep]`: how long things are kept, and how much disk must stay free."""

    workspace_days: Annotated[float, Field(ge=0)] = 7
    history_days: Annotated[float, Field(gt=0)] = 30
    min_free_gb: Annotated[float, Field(ge=0)] = 1


class Settings(values.Table):
    """The whole of `forgebot.toml`."""

    server: ServerSettings = ServerSettings()
    forges: Annotated[dict[values.Name, ForgeSettings], Field(min_length=1)]
    runs: Policy = Policy()
    hosts: Annotated[dict[values.Name, HostSettings], Field(min_length=1)] = {
        "local": HostSettings()
    }
    agents: dict[values.Name, AgentSettings] = {}
    repos: dict[values.RepoSelector, Policy] = {}
    channels: dict[values.Name, ChannelSettings] = {}
    sources: dict[values.Name, SourceSettings] = {}
    rules: list[Rule] = []
    upkeep: UpkeepSettings = UpkeepSettings()
    _path: Path | None = None

    @property
    def path(self) -> Path | None:
        return self._path

    def rule(self, name: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    def source_names(self) -> list[str]:
        return [*self.forges, *self.sources, *(rule.name for rule in self.rules if rule.command)]

    def has_repo(self, rule: Rule) -> bool:
        """Tell whether a rule works in a repository, and not in a folder of its own."""
        return bool(rule.repo) or rule.when.source in self.forges

    def repo_of(self, rule: Rule) -> tuple[str, str]:
        """Return a rule's forge and its repository's name or pattern.

        The rule may leave the forge out where only one can be meant. Both are empty for a rule
        with no repository.
        """
        if not self.has_repo(rule):
            return "", ""
        forge, _, name = (rule.repo or "*").rpartition(":")
        source = rule.when.source or ""
        if source in self.forges and fnmatchcase(source, forge or "*"):
            return source, name
        return forge or (next(iter(self.forges)) if len(self.forges) == 1 else ""), name

    def secrets(self) -> Iterator[tuple[Key, values.Secret]]:
        """Yield every secret in the config, with its key."""
        return _secrets_in(self, ())

    def sockets(self) -> list[Path]:
        """List the sockets of the bridges on this machine."""
        return [host.socket for host in self.hosts.values() if not host.url]

    def private_paths(self) -> list[Path]:
        """List the paths that no run should see, even one that shares the gateway's account."""
        files = [secret.file for _, secret in self.secrets()]
        paths = [self._path, self.server.data_dir, *files, *self.sockets()]
        return list(dict.fromkeys(path for path in paths if path))

    def model_post_init(self, context: Any) -> None:
        self._path = (context or {}).get("path")

    def policy(self, forge: str, *repo_names: str) -> Policy:
        """Return `[runs]` overridden by each matching `[repos]` table, in order. `env` adds up."""
        policy = self.runs
        for selector, table in self.repos.items() if forge else ():
            if any(fnmatchcase(f"{forge}:{name.lower()}", selector) for name in repo_names):
                given = {key: getattr(table, key) for key in table.model_fields_set}
                policy = policy.model_copy(update={**given, "env": policy.env | table.env})
        return policy


def _secrets_in(node: object, key: Key) -> Iterator[tuple[Key, values.Secret]]:
    if isinstance(node, values.Secret):
        yield key, node
    elif isinstance(node, BaseModel | dict):
        for name, child in dict(node).items():
            yield from _secrets_in(child, (*key, name))
