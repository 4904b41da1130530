"""The rights of one session, which are fixed when it is launched."""

from fnmatch import fnmatchcase

from msgspec import Struct

from forgebot.forges.model import Account, Place
from forgebot.model.run_options import Access
from forgebot_agents.wire import TokenFingerprint

OWN_NAMESPACE = "forgebot/"


def first_branch(thread_id: str, number: int) -> str:
    """Return the name of a thread's first branch. A thread with no issue has the number 0."""
    return f"{OWN_NAMESPACE}{number or f'job-{thread_id}'}"


class ForkBranch(Struct, frozen=True, kw_only=True):
    """The branch in a fork that a pull request comes from, and that the session may push to."""

    repo_id: str
    repo_name: str
    branch: str
    remote: str


class Grant(Struct, frozen=True, kw_only=True):
    """The repository, branches and thread that a session may read and write. It is stored."""

    forge: str
    repo_id: str
    repo_name: str
    default_branch: str
    place: Place
    """Where the run was asked for."""
    number: int
    """The number of the thread's first issue or pull request."""
    requester: Account | None = None
    """The person on the forge who asked for the run, or for the one that it carries on."""
    head_branch: str | None = None
    fork: ForkBranch | None = None
    companion_base: str | None = None
    """The base branch of a pull request that cannot be pushed to, for a companion pull request."""
    read_repos: tuple[str, ...] = ()
    job: str | None = None
    """Names the branch of a thread that has no number."""
    access: Access = "edit"
    advice: tuple[str, ...] = ()
    """The plugins' lines for the agent's instructions."""
    is_stopped: bool = False
    """Set at `/stop`. The agent may then only read."""
    is_tearing_down: bool = False
    """Set once the agent has ended, since `teardown` keeps its rights after a stop."""
    shell: bool = True
    """Whether a read-only run's agent may run commands. For a stranger, only if it is sealed."""
    by_stranger: bool = False
    """Whether it is a read-only run on a stranger's event or code."""
    base_branch: str | None = None
    branch: str | None = None
    """The branch that the session was told to check out."""
    logins: tuple[TokenFingerprint, ...] = ()
    """The tokens that its agents' logins have had, as its runner reports them."""

    @property
    def base(self) -> str:
        """The branch that the session's pull requests target."""
        return self.companion_base or self.base_branch or self.default_branch

    @property
    def writing_tools(self) -> tuple[str, ...]:
        """The MCP tools that change something, and that a read-only run with this grant gets."""
        if self.access == "none":
            return ()
        in_thread = ("reply", "label") if self.place.exists else ()
        return (*in_thread, "ask", *(() if self.access == "reply" else ("later", "api_write")))

    @property
    def own_branch(self) -> str:
        """The thread's first branch. The names of all its others begin with this and `-`."""
        return f"{OWN_NAMESPACE}{self.job or self.number}"

    @property
    def branches(self) -> list[str]:
        """The branches that may be pushed, as patterns for people to read."""
        if self.access != "edit":
            return []
        names = [self.head_branch, self.own_branch, f"{self.own_branch}-*"]
        return list(dict.fromkeys(filter(None, names)))

    def may_push(self, branch: str) -> bool:
        if branch == self.default_branch or self.access != "edit":
            return False
        own = self.own_branch
        return branch in (own, self.head_branch) or branch.startswith(f"{own}-")

    def may_read(self, repo_name: str) -> bool:
        return any(fnmatchcase(repo_name.lower(), pattern) for pattern in self.read_repos)
