"""The `aaau` command line. The server reads the same one from `ssh`.

It is read by hand because importing argparse would add a tenth to the command's start-up time.
"""

import os

from aaau.errors import BridgeRefused, printable

SYSTEM_SOCKET = "/run/aaau/server.sock"

USAGE = """\
usage: aaau [WHERE] [--name NAME] [-d] [ALIAS [ARGS...] | -p 'COMMAND LINE' | -- PROGRAM ARGS...]
       aaau [WHERE] -n SESSION [-r]
       aaau [WHERE] ls [--json] [--all] | kill SESSION | replay SESSION [--speed N] [--cast]

Start a program in the agent account, or join one. Ctrl-] then d detaches and leaves it running.

  ALIAS                  claude, codex, gemini, opencode or pi, with approval prompts off, or one
                         of the server's own
  -p, --program LINE     split into words as a shell would, but never given to one
  --name NAME            a name for the new session
  -d, --detach           start it, print its id and return
  -n, --session SESSION  join by id, by name, or by the start of either
  -r, --readonly         watch only
  ls                     list running sessions; with --all, recently ended ones too
  kill                   end a session and all that it started
  replay                 play a recording; with --cast, print it as an asciicast

WHERE is one of:
  -s, --socket SOCKET            default: $AAAU_SOCKET, or /run/aaau/server.sock
  -H, --host [USER@]HOST[:PORT]  a server that has --listen. Uses your SSH keys and configuration
"""

_SHORT = {
    "-s": "--socket",
    "-H": "--host",
    "-n": "--session",
    "-p": "--program",
    "-r": "--readonly",
    "-d": "--detach",
    "-a": "--all",
    "-h": "--help",
}
_WITH_VALUE = {"--socket", "--host", "--session", "--program", "--name", "--speed"}
_OPTIONS = {
    "start": {"--program", "--name", "--detach"},
    "join": {"--session", "--readonly"},
    "ls": {"--json", "--all"},
    "kill": set(),
    "replay": {"--speed", "--cast"},
}
_ANYWHERE = {"--socket", "--host", "--help"}
_KNOWN = _ANYWHERE.union(*_OPTIONS.values())
COMMANDS = ("ls", "kill", "replay")


class Arguments:
    """A parsed `aaau` command line."""

    def __init__(self) -> None:
        self.action = "start"
        self.options: dict[str, str] = {}
        """The options by long name. A switch has an empty value."""
        self.alias: str | None = None
        self.words: list[str] = []
        """A program with its arguments, an alias's arguments, or a command's session."""


def personal_folder() -> str:
    """Return the folder where a server that is not root keeps its socket and logs."""
    return os.path.expanduser("~/.local/state/aaau")


def parse(argv: list[str]) -> Arguments:
    """Parse and check the words after `aaau`. Raises `BridgeRefused` for a wrong command line."""
    parsed, words = Arguments(), iter(argv)
    for word in words:
        if word == "--":
            parsed.words += words
            if not parsed.words:
                raise _usage_error("-- needs a program after it")
        elif word.startswith("-"):
            name, equals, attached = word.partition("=")
            option = _SHORT.get(name, name)
            if option not in _KNOWN or (equals and option not in _WITH_VALUE):
                raise _usage_error(f"unknown option {word}")
            value = attached if equals or option not in _WITH_VALUE else next(words, "")
            if option in _WITH_VALUE and not value:
                raise _usage_error(f"{name} needs a value")
            parsed.options[option] = value
        elif parsed.action in COMMANDS:
            parsed.words.append(word)
        elif word in COMMANDS:
            parsed.action = word
        else:
            parsed.alias, parsed.words = word, list(words)
    if parsed.action == "start" and "--session" in parsed.options:
        parsed.action = "join"
    if "--help" not in parsed.options:
        _check(parsed)
    return parsed


def _check(parsed: Arguments) -> None:
    """Refuse options and words that do not go with the chosen action."""
    action, options = parsed.action, parsed.options
    if action == "start" and "--readonly" in options:
        raise _usage_error("-r needs -n SESSION")
    for option in options.keys() - _OPTIONS[action] - _ANYWHERE:
        raise _usage_error(f"{option} does not go with {'-n' if action == 'join' else action}")
    if "--socket" in options and "--host" in options:
        raise _usage_error("give -s or -H, not both")
    if action in ("kill", "replay"):
        if len(parsed.words) != 1:
            raise _usage_error(f"{action} needs one session")
    elif (parsed.alias or parsed.words) and (action != "start" or "--program" in options):
        raise _usage_error(f"unexpected {parsed.alias or parsed.words[0]}")


def _usage_error(problem: str) -> BridgeRefused:
    return BridgeRefused("invalid", f"{printable(problem)}: see `aaau --help`")
