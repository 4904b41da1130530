"""The faults that strike one repository, with the checks that it harms no other and recovers."""

import fcntl
import hashlib
import itertools
import os
import re
import subprocess
import threading
import time
from contextlib import suppress

import httpx

from tests.soak import verdict
from tests.support.faulty_forge import Fault, FaultyForge


class HangingForge(FaultyForge):
    """Also holds the requests for some paths, and in the end hangs up on them without acting."""

    hang = None

    def hold(self, pattern):
        self.hang = pattern, threading.Event()

    def let_go(self):
        (_, over), self.hang = self.hang, None
        over.set()

    def fault_for(self, method, path):
        if (hang := self.hang) and re.search(hang[0], path):
            hang[1].wait()
            return Fault(method, path, 0)
        return super().fault_for(method, path)


class Sickness:
    def __init__(self, campaign, forge):
        self._campaign, self._forge = campaign, forge
        self._bot, self._options = campaign.bot, campaign.options
        self._hangs, self._damages = itertools.count(), itertools.count()
        self._damaged, self._last = {}, []
        self.problems = []
        self.waits = []
        """For each hang, the longest time in which no healthy repository's agent got a mention."""

    def repo_hangs(self, seconds):
        """Hang one repository until a later mention in another has been answered.

        By turns that is only its git, or its API as well. It gets a mention for every slot first.
        """
        campaign, turn = self._campaign, next(self._hangs)
        sick, healthy = (campaign.projects[(turn + n) % len(campaign.projects)] for n in (1, 0))
        with_api = turn % 2
        paths = [rf"^/{sick.name}\.git/"]
        paths += [rf"/repos/{sick.name}(/|$)", rf"/repositories/{sick.id}$"] * with_api
        self._forge.hold(r"\.git/" if self._options.hang_all else "|".join(paths))
        try:
            if with_api:
                self._chat_on_a_pull_request(sick, f"idea-{turn}")
            stuck = [campaign.mention_afresh(sick) for _ in range(campaign.slots)]
            time.sleep(seconds)
            if self._is_answered_meanwhile(campaign.mention_afresh(healthy), sick) and not with_api:
                self._expect_a_problem(sick, stuck)
        finally:
            self._forge.let_go()

    def _chat_on_a_pull_request(self, project, branch):
        """Comments that cannot matter, which a gateway might still ask the forge about."""
        site = self._bot.site
        site.commit(project, f"{branch}.txt", "An idea", new_branch=branch)
        pull, stranger = site.open_pull(self._bot.alice, project, branch), site.create_user("carol")
        for _ in range(3):
            site.comment(stranger, pull, "Nice.")

    def _is_answered_meanwhile(self, canary, sick):
        """Wait for the canary's outcome, for as long as other repositories' work moves on.

        A loaded machine makes the queue ahead of it long, but does not make that queue stand still.
        """
        began, longest = time.monotonic(), 0
        try:
            while not self._has_ended(canary):
                now = time.monotonic()
                longest = max(
                    longest, verdict.idle_seconds(self._campaign.log(), sick.name, began, now)
                )
                if longest > self._options.starved or now - began > self._options.patience:
                    self.problems.append(
                        f"while {sick.name} hung, {canary.url} had no answer for {now - began:.0f} "
                        f"s, and no healthy repository was served for {longest:.0f} s"
                    )
                    return False
                time.sleep(2)
        finally:
            self.waits.append(round(longest))
        return True

    def _has_ended(self, mention):
        posts = self._bot.site.posts(mention.comment.topic, self._bot.bot)
        return verdict.outcomes(mention, [post.text for post in posts])

    def _expect_a_problem(self, sick, stuck):
        deadline = time.monotonic() + self._options.starved
        while time.monotonic() < deadline:
            with suppress(httpx.HTTPError):  # The gateway may be struck too.
                if any(sick.name in each["subject"] for each in self._bot.state()["problems"]):
                    return
            time.sleep(2)
        if not all(map(self._has_ended, stuck)):
            self.problems.append(f"{sick.name} hung, and was not listed under Problems")

    def cache_damaged(self, seconds):
        """Cut a cache's packs in half, or empty the files that make it a repository."""
        turn = next(self._damages)
        found = [(p, c) for p in self._campaign.projects for c in self._caches_of(p) if c.exists()]
        if not found:
            return False
        project, cache = found[round(seconds * 1000) % len(found)]
        with (cache.parents[1] / f"locks/cache-{cache.name}").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            patterns = ("HEAD", "packed-refs") if turn % 2 else ("objects/pack/*.pack",)
            files = [file for pattern in patterns for file in cache.glob(pattern)]
            for file in files:
                os.truncate(file, 0 if turn % 2 else file.stat().st_size // 2)
        self._damaged[cache] = project
        return bool(files)

    def _caches_of(self, project):
        name = f"home-{hashlib.sha256(project.id.encode()).hexdigest()[:16]}"
        return [
            bridge.home / ".local/share/forgebot/caches" / name for bridge in self._campaign.bridges
        ]

    def use_damaged_caches(self):
        """Ask for a checkout of each repository that was damaged, once the faults are over."""
        projects = {project.id: project for project in self._damaged.values()}
        self._last = [self._campaign.mention_afresh(project) for project in projects.values()]

    def unmended(self, comments):
        for mention in self._last:
            if verdict.outcomes(mention, comments[verdict.name(mention.comment.topic)]) != [
                "answered"
            ]:
                yield f"{mention.url} was not answered, after its cache had been damaged"
        # With several hosts, that checkout may have been on another.
        for cache in self._damaged if len(self._campaign.bridges) == 1 else ():
            check = ["git", f"--git-dir={cache}", "fsck", "--no-dangling"]
            done = subprocess.run(check, capture_output=True, env=self._bot.installed.env())
            if done.returncode:
                yield f"{cache.name} is still damaged: {(done.stderr + done.stdout)[:500]!r}"
