"""A gateway within the test, with one run whose agent is a shell with real git."""

import asyncio
import os
import subprocess

import msgspec

from forgebot.access.gate import Gate
from forgebot.features.pushes.plugin import Pushes
from forgebot.model.grant import Grant
from forgebot.runs import inbox, tokens
from forgebot.store.tables import SessionRow, ThreadRow
from forgebot_agents.environment import basic_credentials, with_git_settings
from tests.rooms.rig import Rig

BOT_ADDRESS = "bot@example.org"
BRANCH = "forgebot/1"
SAVE = 'save() { git add -A; git commit -qm "${1:-Change}" "${@:2}"; }'


class PushRig(Rig):
    def __init__(self, folder, forge, repo, **policy):
        super().__init__(folder / "data", **policy)
        self.top, self.forge, self.repo = folder, forge, repo

    async def start(self):
        await super().start()
        self.gateway.forges["home"] = self.forge
        self.gateway.gates["home"] = Gate(self.forge, self.gateway.db)
        self.gateway.plugins = [Pushes(self.gateway)]
        await self.listen()
        return self

    async def begin(self, *, listed=True, options=""):
        """Start the run and check it out. Unless `listed`, the gateway misses that checkout."""
        self.token = (await self.begin_run(1)).token
        await self.change_grant(repo_id=self.repo.id, repo_name=self.repo.name)
        await self.change_run(phase="starting" if listed else "working")
        url = f"{self.internal_url}/git/{self.repo.name}.git"
        await self.agent(
            f"git {options} clone -q {url} .; git checkout -q {BRANCH} || git checkout -qb {BRANCH}"
        )
        await self.change_run(phase="working", commit="a" * 40)

    async def change_grant(self, **fields):
        def change(tx):
            row = tx.get_one(SessionRow, "t1-1")
            grant = msgspec.json.decode(row.grant, type=Grant)
            row.grant = msgspec.json.encode(msgspec.structs.replace(grant, **fields))

        await self.gateway.db.write(change)

    async def change_run(self, **fields):
        def change(tx):
            state = inbox.state_of(thread := tx.get_one(ThreadRow, "t1"))
            state.run = msgspec.structs.replace(state.run, **fields)
            thread.state = msgspec.json.encode(state)

        await self.gateway.db.write(change)

    async def second_session(self):
        """Replace the run's session, as after a crash. Its checkout fetches again."""

        def add(tx):
            first = tx.get_one(SessionRow, "t1-1")
            tx.add(SessionRow(**first.model_dump() | {"id": "t1-1.2"}))
            first.tokens_valid = False

        await self.gateway.db.write(add)
        self.token = tokens.issue(self.gateway.signing_key, "agent", "t1-1.2")
        await self.change_run(phase="starting")
        await self.agent("git fetch -q")
        await self.change_run(phase="working")

    async def agent(self, script, *, fails=False):
        header = ("http.extraHeader", f"Authorization: Basic {basic_credentials(self.token)}")
        return await self.shell("bot", script, header, fails=fails)

    async def person(self, script):
        return await self.shell("alice", script)

    async def refused(self, script):
        """The gateway's or the forge's reason for refusing the script's push."""
        said = await self.agent(script, fails=True)
        assert "[remote rejected]" in said, said
        return said.partition("[remote rejected]")[2]

    async def shell(self, who, script, *settings, fails=False):
        (folder := self.top / who).mkdir(exist_ok=True)
        named = [("user.name", who), ("user.email", f"{who}@example.org")]
        plain = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": "true"}
        env = with_git_settings(plain, [*named, ("push.default", "current"), *settings])
        done = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-ec", f"exec 2>&1; {SAVE}\n{script}"],
            cwd=folder,
            env=env,
            stdout=subprocess.PIPE,
            errors="replace",
        )
        assert bool(done.returncode) == fails, done.stdout
        return done.stdout.strip()
