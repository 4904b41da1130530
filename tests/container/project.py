"""The checkout's compose.yaml, driven by Docker Compose as an operator would."""

import json
import re
import shutil
import subprocess
from contextlib import closing

import pexpect

from tests.container.engine import PATH
from tests.support.tools import CHECKOUT
from tests.support.waiting import PATIENCE, until

IMAGE = "docker.io/library/forgebot-forgebot"
CONTAINER = "forgebot-forgebot-1"
HOST = "10.213.0.1"
"""The test's own address on the forge's network."""


def example(word):
    """The guide's YAML example that has this word."""
    guide = (CHECKOUT / "docs/guides/container.md").read_text()
    [found] = [text for text in re.findall(r"```yaml\n(.*?)```", guide, re.S) if word in text]
    return found


class Project:
    """A folder with compose.yaml, and files that override parts of it."""

    def __init__(self, engine, folder):
        self.engine, self.folder = engine, folder
        self.files = [shutil.copy(CHECKOUT / "compose.yaml", folder)]

    def override(self, text):
        (path := self.folder / f"override-{len(self.files)}.yaml").write_text(text)
        self.files.append(path)

    @property
    def _env(self):
        return {
            "PATH": PATH,
            "HOME": str(self.folder),
            "TERM": "xterm",
            "DOCKER_HOST": f"unix://{self.engine.socket}",
            "COMPOSE_FILE": ":".join(map(str, self.files)),
        }

    def attempt(self, *arguments, input=""):
        """Podman 4.3 gives `run --rm` the status 0 in any case, so judge that by its output."""
        return subprocess.run(
            [self.engine.compose, *arguments],
            env=self._env,
            input=input,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )

    def compose(self, *arguments, input=""):
        done = self.attempt(*arguments, input=input)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def terminal(self, *arguments):
        options = {"env": self._env, "timeout": 2 * PATIENCE, "encoding": "utf-8"}
        return closing(pexpect.spawn(str(self.engine.compose), list(arguments), **options))

    def forgebot(self, *arguments, input=""):
        return self.compose("exec", "forgebot", "forgebot", *arguments, input=input)

    def sh(self, script, *, user="root", input=""):
        return self.compose("exec", "--user", user, "forgebot", "sh", "-ec", script, input=input)

    def service(self):
        return json.loads(self.compose("config", "--format=json"))["services"]["forgebot"]

    def logs(self):
        return self.compose("logs", "--no-log-prefix")

    def is_healthy(self):
        """Run the image's health check. Without systemd, podman has no timer that would."""
        return self.engine.succeeds("healthcheck", "run", CONTAINER)

    def up(self):
        self.compose("up", "-d")
        until(self.is_healthy, "a healthy container", 2 * PATIENCE)
