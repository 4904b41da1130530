"""The keys of remote people: lines of `NAME ROLE PUBLIC-KEY`, read again when they change."""

import logging
import re
from pathlib import Path

import asyncssh

from aaau.errors import BridgeError
from aaau.server.access import Person, Role
from aaau.server.account import AgentAccount

log = logging.getLogger(__name__)

_NAME = re.compile(r"[\w.@-]{1,64}")


def parse(text: str) -> tuple[dict[bytes, Person], list[str]]:
    """Return the people by public key, and what is wrong with each line that was skipped."""
    people: dict[bytes, Person] = {}
    problems = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            name, role, key = line.split(maxsplit=2)
            person = Person(name, Role[role.upper()])
            data = asyncssh.import_public_key(" ".join(key.split()[:2])).public_data
        except (ValueError, KeyError):
            problems.append(f"line {number} is not `NAME watcher|operator|admin PUBLIC-KEY`")
            continue
        if not _NAME.fullmatch(name):
            problems.append(f"line {number}: a name has up to 64 letters, digits and . @ - _")
        elif people.setdefault(data, person) != person:
            problems.append(f"line {number} repeats the key of {people[data].name}")
    return people, problems


class KeyFile:
    """The file that lists remote people's keys."""

    def __init__(self, path: Path, agent: AgentAccount) -> None:
        self._path = path
        self._agent = agent
        self._text: str | None = None
        self._people: dict[bytes, Person] = {}
        self._read()

    def people(self) -> dict[bytes, Person]:
        """Return the people by public key: nobody, while the file cannot be read or trusted."""
        try:
            self._read()
        except BridgeError as error:
            if self._text is not None:
                log.error("%s", error)
            self._text, self._people = None, {}
        return self._people

    def _read(self) -> None:
        try:
            if self._agent.can_write(self._path.stat()):
                raise BridgeError(f"the agent can write to {self._path}: leave that to root")
            text = self._path.read_text("utf-8-sig")
        except OSError as error:
            advice = "it needs a line of `NAME ROLE PUBLIC-KEY` for each remote person"
            raise BridgeError(f"cannot read {self._path} ({error.strerror}): {advice}") from None
        except UnicodeError:
            raise BridgeError(f"{self._path} is not UTF-8 text: save it as UTF-8") from None
        if text != self._text:
            self._text, (self._people, problems) = text, parse(text)
            for problem in problems:
                log.warning("%s: %s; skipping it", self._path, problem)
