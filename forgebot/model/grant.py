"""What one session may reach. It is fixed at the launch."""

from fnmatch import fnmatchcase

from msgspec import Struct

from forgebot.forges.model import Place
from forgebot.model.run_options import Access

OWN_NAMESPACE = "forgebot/"


class ForkBranch(Struct, frozen=True, kw_only=True):
    repo_id: str
    repo_name: str
    branch: str
    remote: str


class Grant(Struct, frozen=True, kw_only=True):
    forge: str
    repo_id: str
    repo_name: str
    default_branch: str
    place: Place
    """Where the run was asked for."""
    number: int
    """Of the thread's first issue or pull request."""
    head_branch: str | None = None
    fork: ForkBranch | None = None
    companion_base: str | None = None
    """For a pull request that cannot be pushed to: the branch that it goes into."""
    read_repos: tuple[str, ...] = ()
    job: str | None = None
    """Names the branch of a thread that has no number."""
    access: Access = "edit"
    advice: tuple[str, ...] = ()
    """The layers' lines for the agent's note."""

    @property
    def own_branch(self) -> str:
        return f"{OWN_NAMESPACE}{self.job or self.number}"

    @property
    def branches(self) -> list[str]:
        """For people to read."""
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
