"""Keeps a run's copy of an agent's login file in step with the account's own.

A subscription's refresh token works once, so a refresh in either file must reach the other soon.
The real file cannot simply be mounted: agents replace it by renaming a new one over it.
"""

import json
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

SYNC_SECONDS = 0.2
MAX_LOGIN_BYTES = 1024 * 1024
TOKEN_FIELD = re.compile(
    r"(access|refresh|id)(_?token)?|(refresh_?token_?)?expir\w+|last_refresh", re.IGNORECASE
)


def with_refreshed_tokens(real: Any, before: Any, after: Any) -> Any:
    """Return the JSON value `real` with the tokens that changed between `before` and `after`.

    Nothing else is taken, since a login file can also name a command to run or a server to trust.
    No field is added or emptied, and a token that has changed in `real` too stays as it is there.
    """
    if not all(isinstance(value, dict) for value in (real, before, after)):
        return real
    merged = {}
    for key, value in real.items():
        old, new = before.get(key), after.get(key)
        is_token = TOKEN_FIELD.fullmatch(key) and isinstance(new, str | int | float)
        is_refreshed = is_token and new and value == old
        merged[key] = new if is_refreshed else with_refreshed_tokens(value, old, new)
    return merged


class SharedLogin:
    """A login file and a run's copy of it, which this creates. Call `sync` often."""

    def __init__(self, real: Path, copy: Path) -> None:
        self._real, self._copy = real, copy
        self._real_seen = self._copy_seen = _read(real)
        _replace(copy, self._real_seen)

    def sync(self) -> None:
        """Carry the run's refreshed tokens to the real file, and any other change to the run."""
        # A file that is missing or half written is looked at again by the next call.
        with suppress(OSError, ValueError, RecursionError):
            real, copy = _read(self._real), _read(self._copy)
            if (real, copy) == (self._real_seen, self._copy_seen):
                return
            current, changed_outside = json.loads(real), real != self._real_seen
            before = json.loads(self._copy_seen or b"{}")
            merged = with_refreshed_tokens(current, before, json.loads(copy))
            if merged != current:
                _replace(self._real, real := json.dumps(merged, indent=2).encode())
            if changed_outside:
                _replace(self._copy, copy := real)
            self._real_seen, self._copy_seen = real, copy


def _read(path: Path) -> bytes:
    # This runs outside the sandbox, so a link or a pipe that an agent left must lead nowhere.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(MAX_LOGIN_BYTES) or b""


def _replace(path: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".forgebot-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise
