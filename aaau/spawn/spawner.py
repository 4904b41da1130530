"""The server's side of starting and ending programs."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aaau.errors import BridgeRefused, printable
from aaau.spawn import markers
from aaau.spawn.launch import Launch, memory_file


class Child:
    """The server's handle on a program and all that it starts, through their keeper process."""

    def __init__(self, control: socket.socket, marker: Path) -> None:
        self._control = control
        self._marker = marker
        self._feeding: asyncio.WriteTransport | None = None
        self.master = self.slave = -1
        self.limit: str | None = None
        """The limit at which the session was killed. It is known once `wait` has returned."""

    async def started(self, program: str) -> None:
        """Wait for the program to start and take its PTY, or raise the reason that it did not."""
        report, fds = await self._receive_report()
        if fds:
            self.master, self.slave = fds
            return
        self._control.close()
        await asyncio.to_thread(markers.clear, self._marker)
        reason = report.get("reason", "the server could not fork")
        raise BridgeRefused("program", f"cannot run {printable(program[:200])}: {reason}")

    async def hand_over(self, fd: int, data: bytes) -> None:
        """Write the handover to the program's pipe, so that it is read once and never stored."""
        loop = asyncio.get_running_loop()
        self._feeding, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(fd, "wb", 0))
        self._feeding.write(data)
        self._feeding.close()

    def end(self) -> None:
        """Tell the keeper to end the session."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    async def wait(self) -> tuple[int | None, str | None]:
        """Wait until no process is left. Returns the exit status, and the keeper's cause if any."""
        report, _ = await self._receive_report()
        self._control.close()
        if not report:
            await asyncio.to_thread(markers.clear, self._marker)
            return 128 + 9, "its keeper process was killed"
        self.limit = report.get("limit")
        return report["exit_status"], report.get("reason")

    async def _receive_report(self) -> tuple[dict[str, Any], list[int]]:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._control.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._control.fileno())
        message, fds, _, _ = socket.recv_fds(self._control, 8192, 2)
        return json.loads(message or b"{}"), fds


class Spawner:
    """Starts programs through the forker process, which it restarts if that has died."""

    def __init__(self) -> None:
        self._start_forker()

    async def spawn(self, launch: Launch, handover: bytes | None) -> Child:
        with ExitStack() as on_failure:
            with ExitStack() as theirs:
                control, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
                on_failure.enter_context(control)
                theirs.enter_context(far_end)
                description = theirs.enter_context(os.fdopen(memory_file("launch"), "w+"))
                json.dump(asdict(launch), description)
                description.seek(0)
                lock = markers.create(Path(launch.marker), launch.uid, launch.cgroup)
                theirs.callback(os.close, lock)
                fds = [far_end.fileno(), description.fileno(), lock]
                if handover is not None:
                    reader, writer = os.pipe()
                    theirs.callback(os.close, reader)
                    on_failure.callback(os.close, writer)
                    fds.append(reader)
                self._send(fds)
            child = Child(control, Path(launch.marker))
            await child.started(launch.command[0])
            on_failure.pop_all()
        if handover is not None:
            await child.hand_over(writer, handover)
        return child

    def close(self) -> None:
        self._socket.close()
        self._forker.wait()

    def _send(self, fds: list[int]) -> None:
        if self._forker.poll() is not None:
            self.close()
            self._start_forker()
        socket.send_fds(self._socket, [b"."], fds)

    def _start_forker(self) -> None:
        self._socket, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            # In a session of its own, so that what kills the server's group leaves the keepers.
            self._forker = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", "aaau.spawn.forker"],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
