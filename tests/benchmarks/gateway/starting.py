"""Starting work, beside doing the same by hand."""

import random
import shutil
import subprocess
import time

from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.rig import ms_since
from tests.support import agent_clis
from tests.support.forge_site import fresh
from tests.support.waiting import PATIENCE, until

ROUNDS, CLONES = 15, 5
COMMITS, FILES = 10_000, 3000
BY_HAND = 'git fetch --quiet && exec claude -p "$@"'


class Arrivals(list):
    """Stands in for the scripted model's log, and notes when each turn's request came."""

    def __init__(self):
        self.times = []

    def append(self, request):
        if not request.side:
            self.times.append((request.latest, time.time()))

    def of(self, words):
        return until(lambda: [at for latest, at in self.times if words in latest], words)[0]


def claude(new_rig):
    """Both sides have a checkout already, and resume a conversation."""
    rig = new_rig()
    model = rig.real_agent("claude", [])
    model.requests = arrivals = Arrivals()
    topic, home = rig.issue(), rig.folder / "by-hand"
    _git(rig, "clone", "--quiet", rig.site.clone_url(rig.project, rig.alice), home / "work")
    env = rig.installed.env(
        HOME=str(home), **agent_clis.configure("claude", home, model.url)["env"]
    )
    rig.start()
    resume = []

    def mention():
        began = rig.deliver(rig.mention(topic, words := fresh("Mend test")))
        took = ms_since(began, arrivals.of(words))
        rig.rest()
        return took

    def by_hand():
        command = ["sh", "-c", BY_HAND, "sh", *resume, words := fresh("Mend test")]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        began = time.time()
        subprocess.run(command, cwd=home / "work", env=env, check=True, timeout=PATIENCE, **quiet)
        resume[:] = ["--continue"]
        return ms_since(began, arrivals.of(words))

    times = interleaved(ROUNDS, mention, by_hand)
    yield Row("Webhook to Claude Code's request | fetch and CLI", "ms", *times, at_most=2)


def workspace(new_rig):
    """From the runner's first step, taking the workspace's lock, to the agent's start."""
    rig = new_rig(empty=True)
    url, source = rig.site.clone_url(rig.project, rig.alice), rig.folder / "source"
    _git(rig, "init", "--quiet", "--bare", source)
    _git(rig, "-C", source, "fast-import", "--quiet", input=b"".join(_history()))
    _git(rig, "-C", source, "push", "--quiet", url, "main")
    until(lambda: not rig.site.gitea.api("GET", f"/repos/{rig.project.name}")["empty"], "the push")
    rig.script(f'test -e src/0/{FILES - 100}.txt && echo ready >"$SHARED/started"')
    started = rig.pipe("started")
    rig.start()

    def prepare():
        rig.deliver(rig.mention(topic := rig.issue()))
        ready = started.wait("ready")
        rig.rest()
        lock = rig.bridge.home / f".local/share/forgebot/locks/workspace-{rig.thread(topic)['id']}"
        return ms_since(lock.stat().st_mtime, ready)

    def clone():
        began = time.time()
        _git(rig, "clone", "--quiet", url, rig.folder / fresh("clone"))
        return ms_since(began)

    times = interleaved(CLONES, prepare, clone)
    shutil.rmtree(source)
    yield Row("Workspace for a new thread | git clone", "ms", *times, at_most=0.4)


def _git(rig, *arguments, **options):
    env = rig.installed.env(HOME=str(rig.folder))
    subprocess.run(["git", *arguments], env=env, check=True, capture_output=True, **options)


def _history():
    """For fast-import. The first commit adds every file, and each later one changes one."""
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(2000)]

    def some_line():
        return " ".join(chance.choices(words, k=6))

    files = [[some_line() for _ in range(30)] for _ in range(FILES)]
    for number in range(COMMITS):
        yield b"commit refs/heads/main\n"
        yield b"committer A <a@example.org> %d +0000\ndata 6\nChange\n" % (1.6e9 + number * 3600)
        for index in [chance.randrange(FILES)] if number else range(FILES):
            files[index][chance.randrange(30)] = some_line()
            text = "\n".join(files[index]).encode()
            yield b"M 644 inline src/%d/%d.txt\n" % (index % 100, index)
            yield b"data %d\n%b\n" % (len(text), text)
