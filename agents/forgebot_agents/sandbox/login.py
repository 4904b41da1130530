"""Keeps a run's copy of an agent's login file in step with the account's own.

A subscription's refresh token works once, so a refresh in either file must reach the other soon.
The real file cannot simply be mounted: agents replace it by renaming a new one over it.
"""

import base64
import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from forgebot_agents.sandbox import run_files

LOCK_SECONDS = 1
MAX_LOGIN_BYTES = 1024 * 1024
LONGEST_TOKEN = 8192
TOKEN_FIELD = re.compile(
    r"(access|refresh|id)_?token|access|refresh|(refresh_?token_?)?expir\w+|last_refresh",
    re.IGNORECASE,
)
SECRET_FIELD = re.compile(r"(access|refresh|id)_?token|access|refresh|\w*key", re.IGNORECASE)
SECRET = re.compile(rf"[!-~]{{16,{LONGEST_TOKEN}}}")
ACCOUNT_FIELD = re.compile(r"(chatgpt_)?(account|user)_?(uu)?id|email", re.IGNORECASE)


def with_refreshed_tokens(real: Any, before: Any, after: Any) -> Any:
    """Return the JSON value `real` with the tokens that changed between `before` and `after`.

    Nothing else is taken, since a login file can also name a command to run or a server to trust.
    No field is added or emptied, and a token that `real` has replaced too stays as it is there.
    Tokens that say they are another account's are not taken.
    """
    if not all(isinstance(value, dict) for value in (real, before, after)):
        return real
    if not is_same_account(real, after):
        return real
    merged = {}
    for key, value in real.items():
        old, new = before.get(key), after.get(key)
        is_token = TOKEN_FIELD.fullmatch(key) and isinstance(new, str | int | float)
        # Claude Code empties its tokens when it finds that another run has just spent them.
        is_free = value == old or (not value and new != old)
        is_refreshed = is_token and new and len(str(new)) <= LONGEST_TOKEN and is_free
        merged[key] = new if is_refreshed else with_refreshed_tokens(value, old, new)
    return merged


def is_same_account(real: dict[str, Any], other: dict[str, Any]) -> bool:
    """Tell whether a set of tokens names the account of `real` wherever that names one.

    This compares what fields and JSON Web Tokens claim. No signature is checked.
    """
    for key, value in real.items():
        if ACCOUNT_FIELD.fullmatch(key) and value and other.get(key) != value:
            return False
        if (account := _claimed_account(value)) and _claimed_account(other.get(key)) != account:
            return False
    return True


def _claimed_account(token: Any) -> list[Any]:
    """Return the subject and account ids in a JSON Web Token, or nothing for any other value."""
    with suppress(ValueError, AttributeError):
        _, payload, _ = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
        openai = claims.get("https://api.openai.com/auth") or {}
        return list(filter(None, [claims.get("sub"), openai.get("chatgpt_account_id")]))
    return []


def secrets_in(login: Any) -> Iterator[str]:
    """Yield the tokens and keys in a login file's JSON value."""
    for key, value in login.items() if isinstance(login, dict) else ():
        if isinstance(value, str) and SECRET_FIELD.fullmatch(key) and SECRET.fullmatch(value):
            yield value
        yield from secrets_in(value)


def was_renewed(real: Path, since: float) -> bool:
    """Tell whether a login file has been written since a time, and holds tokens."""
    with suppress(OSError, ValueError, RecursionError):
        is_newer = since <= real.stat().st_mtime <= time.time()
        return is_newer and any(secrets_in(json.loads(_read(real.resolve()))))
    return False


class SharedLogin:
    """A login file and a run's copy of it, which this creates. Call `sync` often."""

    def __init__(self, real: Path, copy: Path) -> None:
        self._real, self._copy = real, copy
        self._real_seen = self._copy_seen = _read(real)
        self._unreported = [self._real_seen]
        run_files.write(copy, self._real_seen)

    def sync(self) -> None:
        """Carry the run's refreshed tokens to the real file, and any other change to the run."""
        # A file that is missing or half written is looked at again by the next call.
        with suppress(OSError, ValueError, RecursionError):
            if (_read(self._real), _read(self._copy)) != (self._real_seen, self._copy_seen):
                with _locked(self._real.parent):
                    self._merge()

    @property
    def has_secrets(self) -> bool:
        """Whether the login holds a token or a key. One that cannot be read may."""
        with suppress(ValueError, RecursionError):
            return any(secrets_in(json.loads(self._real_seen or b"{}")))
        return True

    def new_secrets(self) -> list[str]:
        """Return the tokens that the run's copy has held since the last call."""
        found: list[str] = []
        while self._unreported:
            with suppress(ValueError, RecursionError):
                found += secrets_in(json.loads(self._unreported.pop()))
        return found

    def _merge(self) -> None:
        real, copy = _read(self._real), _read(self._copy)
        self._unreported = [*self._unreported[-2:], copy, real]
        current, changed_outside = json.loads(real), real != self._real_seen
        before = json.loads(self._copy_seen or b"{}")
        merged = with_refreshed_tokens(current, before, json.loads(copy))
        if merged != current:
            run_files.write(
                self._real, real := json.dumps(merged, indent=2).encode(), is_durable=True
            )
        if changed_outside:
            run_files.write(self._copy, copy := real)
        self._real_seen, self._copy_seen = real, copy


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other runners from changing the login in a folder.

    An unsealed run could hold the lock for ever, so after a while this goes on without it.
    """
    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + LOCK_SECONDS
    try:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        yield
    finally:
        os.close(descriptor)


def _read(path: Path) -> bytes:
    with run_files.reading(path) as file:
        return file.read(MAX_LOGIN_BYTES)
