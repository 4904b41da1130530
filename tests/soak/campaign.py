"""Sets the stage, plays the mentions and faults in a seeded order, and collects the evidence."""

import ctypes
import json
import random
import re
import shutil
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx

from tests.soak import processes, verdict
from tests.soak.faults import CRASHING, Faults
from tests.soak.relay import Relay
from tests.soak.sickness import HangingForge, Sickness
from tests.support.waiting import until

CAPACITY = 4
SPARE_DESCRIPTORS = 40
"""For idle keep-alive connections, and the database's."""
MS_BIND, MNT_DETACH = 4096, 2


class Campaign:
    def __init__(self, stack, bot, options):
        self.bot, self.options = bot, options
        self.dice = random.Random(options.seed)
        self.mentions, self.struck, self.memory = [], Counter(), []
        self.crashes, self.slots, self._writing = [], CAPACITY, threading.Lock()
        forge = stack.enter_context(HangingForge(bot.site.url))
        self.sickness = Sickness(self, forge)
        self.relay = stack.enter_context(Relay(bot.url))
        self.gateways, self.bridges = [bot], [bot.bridge]
        # One repository a second, however many there are.
        bot.forge |= {"url": forge.url, "poll_seconds": options.repos}
        bot.config["upkeep"] = {"min_free_gb": 0}
        self._add_agents()
        others = (bot.site.create_repo(bot.alice, bot.bot) for _ in range(options.repos - 1))
        self.projects = [bot.project, *others]
        for project in self.projects:
            bot.site.add_webhook(project, f"{self.relay.url}/webhooks/home")
        self._build(stack, forge, self._fake_clock())
        stack.callback(self._stop)
        self.topics = [
            bot.site.open_issue(bot.alice, self.projects[number % options.repos])
            for number in range(options.threads)
        ]

    def _build(self, stack, forge, clock):
        bot, self.disk = self.bot, self._small_disk(stack)
        self.faults = Faults(bot, forge, self.relay, self.disk, clock)
        bot.host["capacity"] = CAPACITY
        bot.runs["env"]["CAPACITY"] = str(CAPACITY)
        bot.config["server"]["data_dir"] = str(self.disk / "data")
        bot.start(webhook=False)

    def _stop(self):
        for gateway in self.gateways:
            gateway.stop_gateway(kill=True)

    def _small_disk(self, stack):
        disk, workspaces = self.bot.folder / "disk", self.bot.bridge.home / ".local/share/forgebot"
        libc = ctypes.CDLL(None, use_errno=True)
        for source, target, kind, flags in (
            ("tmpfs", disk, b"tmpfs", 0),
            (disk / "workspaces", workspaces, None, MS_BIND),
        ):
            target.mkdir(parents=True)
            if libc.mount(str(source).encode(), bytes(target), kind, flags, b"size=200m"):
                raise OSError(ctypes.get_errno(), f"mounting {target}")
            stack.callback(libc.umount2, bytes(target), MNT_DETACH)
            (disk / "workspaces").mkdir(exist_ok=True)
        return disk

    def _fake_clock(self):
        offset = self.bot.folder / "clock"
        offset.write_bytes(bytes(8))
        self.bot.gateway_env = {
            "PYTHONPATH": str(Path(__file__).with_name("clock")),
            "CLOCK_OFFSET_FILE": str(offset),
        }
        return offset

    def _add_agents(self):
        bot = self.bot
        script = shutil.copy(
            Path(__file__).with_name("agent.py"), bot.bridge.home / "soak-agent.py"
        )
        command = [str(bot.installed.python), "-S", str(script)]
        bot.config["agents"] = {
            "steered": {"protocol": "claude", "command": command},
            "spare": {"protocol": "claude", "command": command, "env": {"SPARE": "1"}},
            "plain": {"protocol": "command", "command": command},
        }
        bot.runs["sequence"] = ["steered", "spare"]

    def play(self):
        """Returns the promises that were broken."""
        options = self.options
        problems = list(self._steer_across_a_kill())
        servers, locks = [*self.gateways, *self.bridges], self.faults.kinds
        descriptors = {each: processes.descriptors(each.process.pid) for each in servers}
        chosen = options.only or list(locks)
        kinds = [chosen[n % len(chosen)] for n in range(options.faults)]
        self.dice.shuffle(kinds)
        if "repo_hangs" in kinds:  # It lasts longest, so the first overlaps the other faults.
            kinds.insert(0, kinds.pop(kinds.index("repo_hangs")))
        moments = sorted(self.dice.sample(range(options.mentions - 10), options.faults))
        plan = dict(zip(moments, kinds, strict=True))
        with ThreadPoolExecutor(len(locks)) as pool:
            strikes = []
            for number in range(options.mentions):
                if kind := plan.get(number):
                    self.faults.locks[locks[kind]].acquire()
                    strikes.append(pool.submit(self._strike, kind, self.dice.uniform(1, 4)))
                # Some threads are much busier than others, so that there is steering.
                topic = self.topics[int(self.dice.random() ** 2 * options.threads)]
                self._mention(topic, self.dice.choice(["", "", "", ":plain"]))
                self._attend(number)
                time.sleep(self.dice.uniform(0, 2 / options.rate))
            self.faults.is_ending.set()
            for strike in strikes:
                strike.result()
        self.sickness.use_damaged_caches()
        try:
            until(self._is_at_rest, "the backlog, within --patience", options.patience)
        except AssertionError as error:
            problems.append(str(error))
        self.comments, self.entries = self._comments(), self.log()
        problems += verdict.broken(self.mentions, self.comments, self.entries, self.crashes)
        problems += [*self.sickness.problems, *self.sickness.unmended(self.comments)]
        return [*problems, *self._leftovers(descriptors)]

    def _strike(self, kind, seconds):
        began = time.monotonic()
        try:
            fault = getattr(self.sickness, kind, None) or getattr(self.faults, kind)
            has_struck = fault(seconds) is not False
            self.struck[kind] += has_struck
            if has_struck and kind in CRASHING:
                self.crashes.append((began, time.monotonic()))
        finally:
            self.faults.locks[self.faults.kinds[kind]].release()

    def _attend(self, number):
        if not self.options.faults and (number + 1) % (self.options.mentions // 5) == 0:
            self.memory.append(round(processes.resident_mb(self.bot.process.pid)))
        if self.options.forget_keys:
            with closing(sqlite3.connect(self.disk / "data/forgebot.sqlite3")) as db, db:
                db.execute("UPDATE messages SET key = id")

    def _mention(self, topic, agent="", suffix=""):
        with self._writing:
            word = f"W{len(self.mentions)}W{suffix}"
            comment = self.bot.say(topic, f"{self.bot.handle}{agent} {word}")
            self.mentions.append(verdict.Mention(word, comment, comment.extra["html_url"]))
            return self.mentions[-1]

    def mention_afresh(self, project):
        """Mention the bot on a new issue, which takes a slot and a checkout to answer."""
        self.topics.append(topic := self.bot.site.open_issue(self.bot.alice, project))
        return self._mention(topic)

    def _hearer(self, mention):
        word = mention.word
        return until(lambda: [e["agent"] for e in self.log() if e.get("word") == word], word, 100)

    def _steer_across_a_kill(self):
        before = self._hearer(self._mention(self.topics[0], suffix="hold"))
        self.faults.restart_gateway(0)
        if self._hearer(self._mention(self.topics[0])) != before:
            yield "the run did not live through the gateway's death"

    def log(self):
        path = self.bot.shared / "agents.jsonl"
        return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []

    def _comments(self):
        posts = self.bot.site.posts
        return {
            verdict.name(t): [post.text for post in posts(t, self.bot.bot)] for t in self.topics
        }

    def _is_at_rest(self):
        time.sleep(1)  # Looking is not cheap, and would slow down what it waits for.
        if time.monotonic() < self.faults.delayed_until:
            return False  # A killed gateway's edit may yet land, and its successor must mend that.
        if any(thread["state"] != "idle" for thread in self.bot.state()["threads"]):
            return False
        return not any(verdict.unfinished(self.mentions, self._comments()))

    def _strays(self):
        installed = self.bot.installed
        found = processes.with_home(*(bridge.home for bridge in self.bridges))
        for bridge in self.bridges:
            found.pop(bridge.process.pid)
        for command in found.values():
            if "aaau.spawn.forker" not in command:
                yield f"a process is left: {command}"
        for bridge in self.bridges:
            ls = [installed.bin / "aaau", "-s", bridge.socket, "ls", "--json"]
            listed = subprocess.check_output(ls, env=installed.env())
            yield from (f"a session is left: {session['id']}" for session in json.loads(listed))

    def _leftovers(self, descriptors):
        bot = self.bot
        # One clean look settles it. A restart or a clock step sets off upkeep, whose short session
        # may begin at any moment, also between two looks.
        try:
            until(lambda: not any(self._strays()), timeout=30)
        except AssertionError:
            yield from self._strays()
        for server, before in descriptors.items():
            if (now := processes.descriptors(server.process.pid)) > before + SPARE_DESCRIPTORS:
                yield f"{server.process.args[0]} went from {before} to {now} descriptors"
        with httpx.Client(base_url=f"http://{bot.config['server']['internal_listen']}") as http:
            for token in {entry["token"] for entry in self.log() if "token" in entry}:
                if http.get("/agent/view", auth=("x", token)).status_code != 401:
                    yield f"a token still works: {token}"
        for mention in self.mentions:
            if bot.site.reactions(mention.comment, bot.bot) != ["eyes"]:
                yield f"{mention.word} has no reaction"
        for trace in re.findall(r"Traceback.*", bot.log)[:3]:
            yield f"the gateway logged {trace[-1500:]}"

    def figures(self):
        found = Counter(
            outcome
            for mention in self.mentions
            for outcome in verdict.outcomes(
                mention, self.comments[verdict.name(mention.comment.topic)]
            )
        )
        texts = [text for texts in self.comments.values() for text in texts]
        causes = (
            re.search(r">\)\. (.*)", text) for text in texts if text.startswith("I could not")
        )
        return {
            "mentions": len(self.mentions),
            **found,
            "redelivered": sum(entry.get("flagged", False) for entry in self.entries),
            "handed on at a limit": sum(len(entry.get("words", ())) for entry in self.entries),
            "spare agents": sum(entry.get("spare", False) for entry in self.entries),
            "seconds unserved, in each hang": self.sickness.waits,
            "runs": sum("forgebot:status:" in text for text in texts),
            "causes of failure": dict(Counter(cause[1] for cause in causes if cause)),
            "faults": self.struck.total(),
            "by kind": dict(sorted(self.struck.items())),
            **({"gateway MB at each fifth": self.memory} if self.memory else {}),
        }
