"""Recognises a password prompt, so that what is typed at it stays out of the audit log."""

import re
import termios

_KEPT_BYTES = 1024
_SEQUENCE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
_PROMPT = re.compile(
    rb"(?i)(?:pass(?:word|wort|phrase|code)|\bpin\b|\botp\b|secret|token|api[ _-]?key)"
    rb"[^\n]{0,200}(?:[:?>]|\xe2\x80\xba)[\s*]*\Z"
)
_END_OF_ENTRY = re.compile(rb"[\r\n\x03]|\x1b\[13(?:;1)?u")


class PasswordDetector:
    """Follows a session's output and input to tell when a password is being typed."""

    def __init__(self) -> None:
        self._recent = b""
        self._entering = False

    def saw_output(self, data: bytes) -> None:
        self._recent = self._recent[-_KEPT_BYTES:] + data[-_KEPT_BYTES:]

    def is_secret(self, typed: bytes, local_flags: int) -> bool:
        """Tell whether `typed` is part of a password.

        `local_flags` are the terminal's, from just before the program got `typed`.
        """
        if local_flags & termios.ECHO:
            secret = False
        elif local_flags & termios.ICANON:
            secret = True
        else:
            # Every line editor turns echo off, and so do ssh and sudo while they relay another
            # terminal. Only the prompt's words are left to go by.
            secret = self._entering or self._prompted()
        self._entering = secret and not _END_OF_ENTRY.search(typed)
        return secret

    def _prompted(self) -> bool:
        recent = self._recent.rstrip()
        line = _SEQUENCE.sub(b"", recent[recent.rfind(b"\n") + 1 :]).rstrip(b" *")
        return line.endswith((b":", b"?", b">", b"\xba")) and bool(_PROMPT.search(line))
