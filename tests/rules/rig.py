"""A deployment that tests share. Each saves its own rules while the gateway runs."""

import json
import re
from contextlib import closing, contextmanager

from tests.conftest import public_folder
from tests.support.deployment import Deployment
from tests.support.forge_site import GiteaSite, fresh
from tests.support.waiting import until

TOKEN = "the-alerts-token"
# It runs the lines of its prompt that begin with "$ ".
AGENT = """
    printf '%s' "$PROMPT" > "$SHARED/$(date +%s%N).prompt"
    eval "$(sed -n 's/^\\$ //p' <<< "$PROMPT")"
    echo finished
"""


class Ruled(Deployment):
    @classmethod
    @contextmanager
    def made(cls, installed, gitea):
        with public_folder() as folder, closing(cls(installed, folder, GiteaSite(gitea))) as bot:
            bot.repo = f"home:{bot.project.name}"
            bot.config["sources"] = {"alerts": {"token": TOKEN}}
            bot.host["capacity"] = 3
            bot.script(AGENT)
            yield bot

    def start_gateway(self):
        before = self.log.count("config read")
        super().start_gateway()
        until(lambda: self.log.count("config read") > before, "the first look at the config")

    def rule(self, name, prompt="Look.", **fields):
        work = {} if fields.keys() & {"command", "skill"} else {"prompt": prompt}
        when = {"source": "alerts", "types": [name]}
        return {"name": name, "when": when, "repo": self.repo, **work, **fields}

    def use(self, *rules):
        self.config["rules"] = list(rules)
        self.reload()

    def reload(self):
        before = self.log.count("config reloaded")
        self.write_config()
        until(lambda: self.log.count("config reloaded") > before, "the reload", timeout=20)

    def send(self, kind, subject="", token=TOKEN, **fields):
        event = {"id": fresh("e"), "type": kind, "subject": subject, **fields}
        return self.api("POST", "/v1/events", token, json=event)

    def rules(self):
        return {rule["name"]: rule for rule in self.api("GET", "/v1/rules").json()["rules"]}

    def load_of(self, name):
        rule = self.rules()[name]
        return rule["running"], rule["waiting"]

    def events(self):
        return self.api("GET", "/v1/events?limit=1000").json()["events"]

    def drained(self):
        def is_idle():
            return not any(rule["waiting"] or rule["running"] for rule in self.rules().values())

        until(is_idle, "the rules' work to end", pause=0.2)

    def prompts(self, holding):
        texts = (path.read_text() for path in sorted(self.shared.glob("*.prompt")))
        return [text for text in texts if holding in text]

    def runs_of(self, name):
        found = self.api("GET", "/v1/runs", params={"thread": f"{self.repo}#{name}"})
        return found.raise_for_status().json()["runs"]

    def problems(self):
        return "\n".join(f"{each['subject']}: {each['text']}" for each in self.state()["problems"])

    def cli(self, *arguments, **options):
        done = self.forgebot(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout


def data_in(prompt):
    return json.loads(re.search(r"<(event-data-\w+)>\n(.*)\n</\1>\s*\Z", prompt)[2])
