"""Keeps a session's emulator and recording up to date, in a thread of their own.

Viewers never wait for either. Jobs run in the order given, so each sees exactly the output that
came before it.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aaau.server.recording import Recording
from aaau.terminal.emulator import Emulator, Size
from aaau.wire import Screen

_BATCH_BYTES = 128 * 1024
_BATCH_SECONDS = 0.05
_MAX_QUEUED_BYTES = 512 * 1024

T = TypeVar("T")


class ScreenTracker:
    """Feeds output to the emulator and the recording in batches, and queues requests behind it."""

    def __init__(
        self,
        emulator: Emulator,
        recording: Recording,
        *,
        on_answer: Callable[[bytes], None],
        on_progress: Callable[[], None],
    ) -> None:
        self._emulator = emulator
        self._recording = recording
        self._on_answer = on_answer
        self._on_progress = on_progress
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1)
        self._began = time.monotonic()
        self._to_record: list[tuple[float, bytes]] = []
        self._to_emulate: list[bytes] = []
        self._batched_bytes = self._queued_bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_full(self) -> bool:
        return self._queued_bytes > _MAX_QUEUED_BYTES

    def add(self, shown: bytes, emulated: bytes) -> None:
        """Queue `shown` for the recording, and `emulated`, with queries, for the emulator."""
        if shown:
            self._to_record.append((self._now(), shown))
        self._to_emulate.append(emulated)
        self._batched_bytes += len(emulated)
        if emulated is not shown or self._batched_bytes >= _BATCH_BYTES:
            self._flush()
        elif not self._timer:
            self._timer = self._loop.call_later(_BATCH_SECONDS, self._flush)

    def resize(self, size: Size) -> None:
        at = self._now()

        def job() -> bytes:
            self._recording.resize(at, size)
            return self._emulator.resize(size)

        self._submit(job).add_done_callback(lambda done: self._on_answer(done.result()))

    def paint(self, window: Size, *, joining: bool) -> asyncio.Future[bytes]:
        """Make the bytes that draw the current screen on a terminal of size `window`."""
        return self._submit(lambda: self._emulator.paint(window, joining=joining))

    def screen(self) -> asyncio.Future[Screen]:
        return self._submit(self._emulator.screen)

    def flush_recording(self) -> asyncio.Future[None]:
        """Return a future that is done when all output so far is in the recording."""
        return self._submit(lambda: None)

    def close(self) -> asyncio.Future[Screen]:
        """Close the recording and the emulator after all other jobs, and give the last screen."""

        def job() -> Screen:
            try:
                if self._recording.is_truncated:
                    paint = self._emulator.paint(self._emulator.size, joining=False)
                    self._recording.last_screen(self._now(), paint)
                return self._emulator.screen()
            finally:
                self._recording.close()
                self._emulator.close()

        closed = self._submit(job)
        self._thread.shutdown(wait=False)
        return closed

    def _submit(self, job: Callable[[], T]) -> asyncio.Future[T]:
        self._flush()
        return asyncio.wrap_future(self._thread.submit(job))

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._to_emulate:
            self._queued_bytes += self._batched_bytes
            self._thread.submit(self._process_batch, self._to_record, b"".join(self._to_emulate))
            self._to_record, self._to_emulate, self._batched_bytes = [], [], 0

    def _process_batch(self, to_record: list[tuple[float, bytes]], to_emulate: bytes) -> None:
        answer = b""
        try:
            self._recording.output(to_record)
            answer = self._emulator.feed(to_emulate)
        finally:
            self._loop.call_soon_threadsafe(self._batch_done, len(to_emulate), answer)

    def _batch_done(self, count: int, answer: bytes) -> None:
        self._queued_bytes -= count
        self._on_answer(answer)
        self._on_progress()

    def _now(self) -> float:
        return time.monotonic() - self._began
