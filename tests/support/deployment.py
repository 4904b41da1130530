"""A whole installation: a forge with people on it, a real bridge and a real gateway."""

import copy
import os
import re
import secrets
import sqlite3
import subprocess
import textwrap
from contextlib import ExitStack, closing, suppress

import httpx
import pexpect
import psycopg
import tomli_w

from forgebot.ops.demo.gitea import free_port
from forgebot.runs.posting import is_status
from tests.support import agent_clis
from tests.support.bridge import BridgeServer
from tests.support.gitea import NO_TLS
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import PATIENCE, until

ADMIN_TOKEN, VIEWER_TOKEN = "the-admin-token", "the-viewer-token"
FORGE_PAUSE = 0.2
ENDED = r"\*\*(Done|Failed|Cancelled)\*\*"


class Deployment:
    """Change `config`, add agents, then `start`. With `accounts`, each program has its own."""

    def __init__(self, installed, folder, site, accounts=None, **repo_options):
        self.installed, self.folder, self.site = installed, folder, site
        self.alice, self.bot = site.create_user("alice"), site.create_bot(teams=True)
        self.project = site.create_repo(self.alice, self.bot, **repo_options)
        self.handle = f"@{self.bot.login}"
        self.agent_account = self.gateway_account = self.person = group = None
        if accounts:
            group = accounts.group("aaau")
            self.agent_account = accounts.user("agent")
            self.gateway_account = accounts.user("gateway", group)
            self.person = accounts.user("person", group)
        self.bridge = BridgeServer(installed, folder, self.agent_account, group)
        self.shared = self.bridge.home / "shared"
        """A folder that the test and its agents can all write. Agents know it as `$SHARED`."""
        self.shared.mkdir()
        self.private = folder / "gateway"
        self.private.mkdir(mode=0o700)
        self.config_path = self.private / "forgebot.toml"
        self.url = f"http://127.0.0.1:{free_port()}"
        self.forge = site.config(
            self.bot,
            poll_seconds=0,
            allowed_users=[self.alice.login],
            allowed_repos=[f"{self.alice.login}/*"],
        )
        self.runs = {"sequence": [], "env": {"SHARED": str(self.shared)}}
        self.host = {"socket": str(self.bridge.socket)}
        self.config = {
            "server": {
                "listen": self.url.removeprefix("http://"),
                "internal_listen": f"127.0.0.1:{free_port()}",
                "data_dir": str(self.private / "data"),
                "admin_token": ADMIN_TOKEN,
                "viewer_token": VIEWER_TOKEN,
            },
            "forges": {"home": self.forge},
            "runs": self.runs,
            "hosts": {"local": self.host},
            "agents": {},
        }
        self.gateway_env = {}
        self.process = None
        self._stack = ExitStack()
        self.http = httpx.Client(base_url=self.url, verify=NO_TLS, timeout=PATIENCE)
        self._stack.enter_context(self.http)

    def on(self, name, site, *, app=False, **settings):
        """Add a forge. Returns this installation as the people there see it."""
        there = copy.copy(self)
        there.site, there.alice = site, site.create_user("alice")
        there.bot, credential = site.create_app(there.alice) if app else (site.create_bot(), {})
        there.project = site.create_repo(there.alice, *[there.bot] * (not app), private=True)
        there.handle = f"@{there.bot.login.removesuffix('[bot]')}"
        allowed = {
            "allowed_users": [there.alice.login],
            "allowed_repos": [f"{there.alice.login}/*"],
        }
        settings = {"poll_seconds": 0, **({"token": None} if app else {}), **credential, **settings}
        self.config["forges"][name] = site.config(there.bot, **allowed, **settings)
        return there

    def another_gateway(self):
        """On the same database and hosts, which needs PostgreSQL. Not started yet."""
        other = copy.copy(self)
        other.private = self.folder / f"gateway-{secrets.token_hex(2)}"
        other.private.mkdir(mode=0o700)
        other.config_path, other.process = other.private / "forgebot.toml", None
        other.url = f"http://127.0.0.1:{free_port()}"
        own = {
            "listen": other.url.removeprefix("http://"),
            "internal_listen": f"127.0.0.1:{free_port()}",
            "data_dir": str(other.private / "data"),
        }
        other.config = self.config | {"server": self.config["server"] | own}
        other.http = httpx.Client(base_url=other.url, verify=NO_TLS, timeout=PATIENCE)
        self._stack.enter_context(other.http)
        self._stack.callback(lambda: other.process and other.stop_gateway(kill=True))
        return other

    # Agents

    def script(self, body, name="script", *, listed=True):
        """A `command` agent in shell. `$PROMPT` is its input; `await NAME` waits for `release`."""
        path = self.bridge.home / f"{name}.sh"
        waits = (
            'await() { touch "$SHARED/$1.reached"; until [ -e "$SHARED/$1" ]; do sleep .05; done; }'
        )
        path.write_text(f"PROMPT=$(cat)\n{waits}\n{textwrap.dedent(body)}\n")
        self._add(name, {"protocol": "command", "command": ["bash", str(path)]}, listed)

    def real_agent(self, name, steps, *, listed=True):
        """Returns its scripted model. The test needs the `offline` fixture."""
        model = self._stack.enter_context(ScriptedModel(steps))
        self._add(name, agent_clis.configure(name, self.bridge.home, model.url), listed)
        return model

    def _add(self, name, table, listed):
        self.config["agents"][name] = table
        self.runs["sequence"] += [name] * listed

    def reached(self, name):
        until((self.shared / f"{name}.reached").exists, f"the agent to reach {name}")

    def release(self, name):
        (self.shared / name).touch()

    # Processes

    def start(self, *, webhook=True, bridge=True):
        if self.agent_account:
            give(self.bridge.home, self.agent_account)
        if webhook:
            self.site.add_webhook(self.project, f"{self.url}/webhooks/home")
        if bridge:
            self.bridge.start()
        self.start_gateway()
        return self

    def write_config(self):
        self.config_path.write_text(tomli_w.dumps(self.config))
        if self.gateway_account:
            give(self.private, self.gateway_account)

    def start_gateway(self, *arguments):
        self.write_config()
        with (self.folder / "gateway.log").open("ab") as log:
            self.process = self.installed.launcher.start(
                self.command("serve", *arguments), stdout=log, stderr=log, **self._as_gateway()
            )

        def is_up():
            assert self.process.poll() is None, self.log
            with suppress(httpx.HTTPError):
                return self.http.get("/healthz").is_success
            return False

        until(is_up, "the gateway to start")

    def stop_gateway(self, *, kill=False):
        self.process.kill() if kill else self.process.terminate()
        return self.process.wait(PATIENCE)

    def close(self):
        self.stop()
        print(self.log)
        assert "Traceback" not in self.log

    def stop(self):
        with self._stack:
            if self.bridge.process:
                self.bridge.stop()
            if self.process:
                self.stop_gateway(kill=True)

    def command(self, *arguments):
        return [str(self.installed.bin / "forgebot"), "-c", str(self.config_path), *arguments]

    def forgebot(self, *arguments, **options):
        options = {"capture_output": True, "text": True, **self._as_gateway(), **options}
        return self.installed.launcher.run(self.command(*arguments), timeout=PATIENCE, **options)

    def _as_gateway(self):
        identity = self.gateway_account.popen_options() if self.gateway_account else {}
        return {"env": self.installed.env(**self.gateway_env), "cwd": "/", **identity}

    def aaau(self, *arguments):
        """A person's command line."""
        command = [str(self.installed.bin / "aaau"), "-s", str(self.bridge.socket), *arguments]
        return self.person.command(*command) if self.person else command

    def database(self):
        """Read-only, so that root leaves no file of its own there."""
        if url := self.config["server"].get("database_url"):
            return closing(psycopg.connect(url, autocommit=True))
        path = self.private / "data/forgebot.sqlite3"
        return closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True))

    def terminal(self, command):
        program, *arguments = command
        options = {"env": self.installed.env(), "dimensions": (40, 120), "timeout": PATIENCE}
        return pexpect.spawn(program, arguments, **options)

    @property
    def log(self):
        path = self.folder / "gateway.log"
        return path.read_text() if path.exists() else ""

    # People

    def ask(self, text="go", project=None):
        """Open an issue that mentions the bot."""
        return self.site.open_issue(self.alice, project or self.project, f"{self.handle} {text}")

    def tell(self, topic, text):
        return self.site.comment(self.alice, topic, f"{self.handle} {text}")

    def say(self, topic, text):
        return self.site.comment(self.alice, topic, text)

    # What they see

    def ref(self, topic):
        return f"home:{topic.project.name}#{topic.number}"

    def statuses(self, topic):
        return [post.text for post in self.site.posts(topic, self.bot) if is_status(post.text)]

    def answers(self, topic):
        texts = (post.text for post in self.site.posts(topic, self.bot))
        return [re.sub(r"\s*<!-- forgebot:.*-->\s*$", "", t) for t in texts if not is_status(t)]

    def status(self, topic, pattern, run=1):
        """Wait until that run's status comment matches."""

        def matching():
            text = "".join(self.statuses(topic)[run - 1 : run])
            if re.search(pattern, text):
                return text
            assert not re.search(ENDED, text), f"{text}\n{self.answers(topic)}"
            return None

        return self._until_posted(matching, f"status {run} to match {pattern}", 2 * PATIENCE)

    def done(self, topic, run=1):
        """Wait for the run to succeed, and return the latest answer."""
        self.status(topic, r"\*\*Done\*\*", run)
        return self.answers(topic)[-1]

    def answer(self, topic, count=1):
        def found():
            return self.answers(topic)[count - 1 : count]

        return self._until_posted(found, f"answer {count}", PATIENCE)[0]

    def _until_posted(self, condition, what, timeout):
        """Asks the forge only once a post has changed, since each call is costly."""
        seen = None

        def on_news():
            nonlocal seen
            before, seen = seen, self.site.posts_version()
            return seen != before and condition()

        return until(on_news, what, timeout, FORGE_PAUSE)

    def api(self, method, path, token=ADMIN_TOKEN, **options):
        headers = {"Authorization": f"Bearer {token}"}
        return self.http.request(method, path, headers=headers, **options)

    def state(self):
        return self.api("GET", "/v1/state").raise_for_status().json()

    def thread(self, topic):
        found = (thread for thread in self.state()["threads"] if thread["ref"] == self.ref(topic))
        return next(found, {})

    def settle(self):
        """Returns once everything that people wrote before has been dealt with."""
        topic = self.site.open_issue(self.alice, self.project, f"{self.handle} /help")
        self.answer(topic)

    def git(self, *arguments, project=None):
        """In a fresh mirror of the forge's repository."""
        mirror = self.folder / f"mirror-{secrets.token_hex(4)}"
        project = project or self.project
        env = self.installed.env(HOME=str(self.folder))
        url = self.site.clone_url(project, project.owner)
        subprocess.run(["git", "clone", "-q", "--mirror", url, mirror], check=True, env=env)
        return subprocess.check_output(
            ["git", "-C", mirror, *arguments], text=True, env=env
        ).strip()


def give(folder, account):
    for path in (folder, *folder.rglob("*")):
        os.chown(path, account.uid, account.gid, follow_symlinks=False)
