"""Real runners on real terminals, against a fake gateway and a real repository."""

import os
import signal
import subprocess
import tempfile
import termios
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebot_agents import wire
from forgebot_agents.profiles import Profile
from tests.agents.runner.fake_gateway import AGENT_TOKEN, RUNNER_TOKEN, FakeGateway, Mailbox
from tests.support.waiting import PATIENCE, until

BRANCH = "forgebot/7"
AGENTS = {
    # Runs the prompt as a script.
    "sh": Profile(protocol="command", command=("sh", "-e")),
    "echo": Profile(protocol="command", command=("cat",)),
}
GIT_ENV = {
    "PATH": "/usr/bin:/bin",
    **{f"GIT_{role}_NAME": "Alice" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "alice@example.org" for role in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, env=GIT_ENV, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).strip()


def prompt(text):
    return wire.Prompt(str(uuid.uuid4()), text)


def processes_with(word):
    """The processes of this machine that have `word` as an argument."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if word.encode() in file.read_bytes().split(b"\0"):
                found.append(int(file.parent.name))
    return found


def unique_seconds():
    """An argument by which a `sleep` can be found."""
    return f"600.{uuid.uuid4().int % 10**12}"


class Origin:
    """A repository on the forge, and a person's clone of it."""

    def __init__(self, world, name, *options):
        self.bare = world.folder / "forge" / f"{name}.git"
        self.clone = world.folder / "clones" / name
        for folder, kind in ((self.bare, "--bare"), (self.clone, "--quiet")):
            folder.mkdir(parents=True)
            git(folder, "init", kind, "--initial-branch=trunk", *options)

    def commit(self, files, to="trunk", onto=None):
        """Push one commit. A Path is a link's target, and None deletes the file."""
        if onto:
            git(self.clone, "fetch", "--quiet", self.bare, onto)
            git(self.clone, "checkout", "--quiet", "--detach", "FETCH_HEAD")
        for name, content in files.items():
            path = self.clone / name
            if os.path.lexists(path):
                git(self.clone, "rm", "-rq", name)
            if content is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(content) if isinstance(content, Path) else path.write_text(content)
                git(self.clone, "add", "--", name)
        git(self.clone, "commit", "--quiet", "--allow-empty", "-m", f"Change {len(files)} files")
        ref = to if to.startswith("refs/") else f"refs/heads/{to}"
        git(self.clone, "push", "--quiet", "--force", self.bare, f"HEAD:{ref}")
        return git(self.clone, "rev-parse", "HEAD")

    def git(self, *arguments):
        return git(self.bare, *arguments)


class World:
    def __init__(self, folder, installed):
        self.folder, self.installed = folder, installed
        self.home = folder / "home"
        self.home.mkdir()
        self.account = None
        self.origin = Origin(self, "alice/widgets")
        self.gateway = FakeGateway(folder / "forge")
        self.runs = []

    @property
    def data(self):
        return self.home / ".local/share/forgebot"

    @property
    def workspace(self):
        return self.data / "workspaces/thread-7"

    def start(self, checkout=(), inherited=(), refusal=None, **launch):
        """`inherited` is the runner's own environment, as the bridge would give it."""
        url = self.gateway.url
        checkout = {
            "workspace": "thread-7",
            "cache": "widgets",
            "remote": f"{url}/git/alice/widgets.git",
            "forge_url": "https://git.example.invalid",
            "forge_ssh_urls": ("git@git.example.invalid:",),
            "proxy_url": f"{url}/git",
            "default_branch": "trunk",
            "branch": BRANCH,
            "author_name": "The Bot",
            "author_email": "bot@example.org",
            **dict(checkout),
        }
        launch = wire.Launch(
            session=str(uuid.uuid4()),
            thread="home:alice/widgets#7",
            location="https://git.example.invalid/alice/widgets/issues/7",
            gateway=url,
            runner_token=f"{RUNNER_TOKEN}-{len(self.runs)}",
            agent_token=AGENT_TOKEN,
            checkout=wire.Checkout(**checkout),
            **{"agents": AGENTS, **launch},
        )
        mailbox = self.gateway.mailboxes[launch.runner_token] = Mailbox()
        mailbox.refusal = refusal
        env = self.installed.env(HOME=str(self.home), **dict(inherited))
        self.runs.append(Run(self, launch, mailbox, env))
        return self.runs[-1]

    def visit(self, script=None, **checkout):
        """A whole run. Gives its `Prepared`."""
        run = self.start(checkout)
        if script:
            run.ask(script)
        prepared = run.event(wire.Prepared)
        run.finish()
        return prepared

    def close(self):
        for run in self.runs:
            run.close()
        self.gateway.close()


class Run:
    def __init__(self, world, launch, mailbox, env):
        self.launch, self.mailbox, self.events = launch, mailbox, mailbox.events
        self.send = mailbox.send
        self.output = bytearray()
        self.attempts = 0
        self.watching = threading.Event()
        self.watching.set()
        self._seen = 0
        self.terminal, theirs = os.openpty()
        self.resize(24, 100)
        if world.account:
            os.fchown(theirs, world.account.uid, -1)
        with tempfile.TemporaryFile() as orders:
            orders.write(msgspec.json.encode(launch))
            orders.seek(0)
            claim = 'exec /usr/bin/setsid --ctty /bin/sh -c "$@" 3<&0 <&1'
            script = 'exec "$0" -I -m forgebot_agents.runner'
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", claim, "sh", script, world.installed.python],
                stdin=orders,
                stdout=theirs,
                stderr=theirs,
                cwd=world.home,
                env=env,
                **(world.account.popen_options() if world.account else {}),
            )
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):
            while self.watching.wait() and (data := os.read(self.terminal, 65536)):
                self.output += data

    @property
    def screen(self):
        return self.output.decode(errors="replace")

    def wait(self, condition, what):
        def met():
            ended = self.process.poll() is not None and not self._reader.is_alive()
            result = condition()
            assert result or not ended, f"the runner ended before {what}:\n{self.screen}"
            return result

        try:
            return until(met, what)
        except AssertionError as error:
            error.add_note(f"{self.events}"[-3000:] + f"\n{self.screen[-3000:]}")
            raise

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def event(self, kind, number=1):
        return self.wait(lambda: self.all(kind)[number - 1 :], kind)[0]

    def expect(self, text):
        """Wait for output that comes after the last that was expected."""
        wanted = text.encode()
        self._seen = self.wait(lambda: self.output.find(wanted, self._seen) + 1, repr(text))

    def type(self, text):
        data = memoryview(text.encode())
        while data:
            data = data[os.write(self.terminal, data) :]

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.terminal, (rows, columns))

    def begin(self, text, agent="sh", note="", conversation=None):
        self.attempts += 1
        first = prompt(text)
        self.send(
            wire.Start(
                attempt=self.attempts,
                agent=agent,
                conversation=conversation,
                note=note,
                prompt=first,
            )
        )
        return first

    def deliver(self, text):
        self.send(wire.Deliver(attempt=self.attempts, prompt=(sent := prompt(text))))
        return sent

    def answer(self, asked):
        def outcome():
            ended = [e for e in self.all(wire.AttemptEnded) if e.attempt == self.attempts]
            assert not ended, ended[0].detail
            return [turn for turn in self.all(wire.TurnCompleted) if asked.id in turn.prompts]

        return self.wait(outcome, "an answer")[0].answer

    def ask(self, script):
        """Run a script as the agent, and give its output. The remark is no part of a script."""
        if not self.attempts and self.event(wire.Prepared).remark:
            self.answer(self.begin("", agent="echo"))
        return self.answer(self.begin(script))

    def finish(self):
        self.send(wire.Finish(reason="done"))
        assert self.exit_status() == 0, self.screen

    def exit_status(self):
        status = self.process.wait(PATIENCE)
        self.watching.set()
        self._reader.join(PATIENCE)
        return status

    def close(self):
        self.mailbox.refuse(401)
        self.process.send_signal(signal.SIGTERM)
        self.exit_status()
        os.close(self.terminal)
