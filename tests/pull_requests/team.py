"""The people of one Gitea repository: what they can do to a pull request, and what they see."""

import subprocess
import threading
from dataclasses import dataclass

from tests.support.forge_site import Topic
from tests.support.waiting import until


@dataclass(frozen=True)
class Pull:
    topic: Topic
    branch: str
    state: str
    """open, closed or merged."""


class Team:
    """Git is read in a mirror, which `fetch` updates. Hold `turn` to keep the base still."""

    def __init__(self, bot):
        self.bot, self.site, self.project = bot, bot.site, bot.project
        self.turn, self._heads = threading.Lock(), {}
        self._mirror, self._env = bot.folder / "team.git", bot.installed.env(HOME=str(bot.folder))
        url = self.site.clone_url(self.project)
        clone = ["git", "clone", "-q", "--mirror", url, self._mirror]
        subprocess.run(clone, check=True, env=self._env)

    def _run(self, *arguments, check=True):
        command = ["git", "-C", self._mirror, *arguments]
        return subprocess.run(
            command, stdout=subprocess.PIPE, text=True, env=self._env, check=check
        )

    def git(self, *arguments):
        """Return the lines that git prints, less empty ones."""
        return [line for line in self._run(*arguments).stdout.splitlines() if line]

    def fetch(self):
        """Return the commit of each branch."""
        self.git("fetch", "-q", "--prune", "--no-auto-gc", "origin", "+refs/heads/*:refs/heads/*")
        rows = self.git("for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads")
        return dict(map(str.split, rows))

    def files(self, branch):
        return frozenset(self.git("ls-tree", "-r", "--name-only", branch))

    def added(self, branch):
        """Return the files that are added by the commits which `main` lacks."""
        options = ("--format=", "--name-only", "--no-renames", "--diff-filter=A")
        return frozenset(self.git("log", *options, f"main..{branch}"))

    def conflicts(self, branch):
        return self._run("merge-tree", "--write-tree", "main", branch, check=False).returncode == 1

    def request(self, method, path, body=None):
        path = f"/api/v1/repos/{self.project.name}{path}"
        return self.site.gitea.request(method, path, body, user=self.bot.alice)

    def read(self, path):
        return self.request("GET", path).raise_for_status().json()

    def pull(self, number):
        found = self.read(f"/pulls/{number}")
        state = "merged" if found["merged"] else found["state"]
        return Pull(Topic(self.project, "pull", number), found["head"]["label"], state)

    def pull_numbers(self, branches):
        """List the pull requests whose branch matches a pattern, oldest first.

        Each is read only once for this, since Gitea's listing runs git for every entry.
        """
        while (found := self.request("GET", f"/issues/{len(self._heads) + 1}")).is_success:
            number, is_pull = len(self._heads) + 1, found.json()["pull_request"]
            self._heads[number] = self.pull(number).branch if is_pull else ""
        return [number for number, head in self._heads.items() if branches.fullmatch(head)]

    def merge(self, pull, method, *, delete_branch=False):
        """Press the merge button, and tell whether that worked. A rebase may meet a conflict."""
        body = {"Do": method, "delete_branch_after_merge": delete_branch}

        def answer():
            # Gitea says 405 until it has tried the merge for itself, after each push.
            sent = self.request("POST", f"/pulls/{pull.number}/merge", body)
            return sent.status_code != 405 and sent

        return until(answer, f"Gitea to find #{pull.number} mergeable", pause=0.5).is_success
