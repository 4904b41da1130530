"""Masks a provider's key in its answers, without showing where a key might begin. No I/O."""

from collections.abc import Collection

from forgebot_agents.masking import MaskedStream, Secrets

SHORTEST_KEY, SHORTEST_IN_SUCCESS = 8, 24
"""A shorter key is a local model's dummy, and masking it would garble errors, or code."""
BLOCK = 256 * 1024


class MaskedAnswer:
    """The body of one answer, which is passed on in whole lines or, failing that, whole blocks.

    A masked stream holds back a tail that could begin a key. If a run could see that, it could
    have its own guesses quoted and so learn the key one character at a time.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._stream, self._line = MaskedStream(secrets), bytearray()

    def feed(self, piece: bytes, *, final: bool = False) -> bytes:
        """Take the next piece and return what may be sent. `final` flushes the rest."""
        known = len(self._line)
        self._line += self._stream.feed(piece, final=final)
        end = 1 + max(self._line.rfind(b"\n", known), self._line.rfind(b"\r", known))
        end = len(self._line) if final else end or len(self._line) // BLOCK * BLOCK
        ready = bytes(self._line[:end])
        del self._line[:end]
        return ready


class KeyMasks:
    """Chooses what to mask in each of a provider's answers."""

    def __init__(self, keys: Collection[str]) -> None:
        self.anywhere = Secrets(key for key in keys if len(key) >= SHORTEST_KEY)
        self._in_success = Secrets(key for key in keys if len(key) >= SHORTEST_IN_SUCCESS)

    def for_body(self, status: int, content_type: bytes) -> MaskedAnswer | None:
        """Return the mask for a body, or None if it is no error and has no lines to wait for."""
        if status >= 300:
            return MaskedAnswer(self.anywhere)
        # Some providers report an error with status 200, or in the middle of a stream.
        is_text = any(word in content_type.lower() for word in (b"json", b"event-stream"))
        return MaskedAnswer(self._in_success) if is_text else None
