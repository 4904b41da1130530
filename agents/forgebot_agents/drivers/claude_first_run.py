"""Answers Claude Code's first-run dialogs in `.claude.json`, which other runs are using too."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from forgebot_agents.sandbox import run_files

LOCK_SECONDS = 2
MAX_BYTES = 64 * 1024 * 1024
KEY_SUFFIX_LENGTH = 20


def answer_first_run_dialogs(env: Mapping[str, str], workspace: Path) -> None:
    """Mark onboarding as done, the workspace as trusted and the API key as approved.

    A file that is locked, damaged or a link is left alone, and the person then sees the dialogs.
    """
    path = Path(env.get("CLAUDE_CONFIG_DIR") or env["HOME"], ".claude.json")
    with suppress(OSError, ValueError, TypeError, AttributeError, RecursionError), _locked(path):
        before, state = _read(path), _read(path)
        _answer(state, str(workspace.resolve()), env.get("ANTHROPIC_API_KEY", ""))
        if state != before:
            run_files.write(path, json.dumps(state, indent=2).encode(), is_durable=True)


def _answer(state: dict[str, Any], workspace: str, api_key: str) -> None:
    state["hasCompletedOnboarding"] = True
    state.setdefault("projects", {}).setdefault(workspace, {})["hasTrustDialogAccepted"] = True
    if suffix := api_key[-KEY_SUFFIX_LENGTH:]:
        approved = state.setdefault("customApiKeyResponses", {}).setdefault("approved", [])
        if suffix not in approved:
            approved.append(suffix)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold Claude Code's own lock on a file, which is a folder beside it."""
    lock = path.with_name(f"{path.name}.lock")
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            lock.mkdir(parents=True)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    try:
        yield
    finally:
        lock.rmdir()


def _read(path: Path) -> Any:
    # This runs outside the sandbox, so it must not follow a link that an agent left.
    try:
        with run_files.reading(path) as file:
            return json.loads(file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES)))
    except FileNotFoundError:
        return {}
