"""A shell that runs one command after another.

Entering the sandbox costs more than most git commands, so they share one entry. It also lets a
server that `setup` started live on until `teardown`.
"""

import asyncio
import os
import shlex
import signal
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

Sink = Callable[[bytes], None]

SH = "/bin/sh"
PIPE_BYTES = 65536


class Output:
    """A pipe whose content goes to the current `sink`, or is dropped if there is none."""

    def __init__(self, sink: Sink | None) -> None:
        self.sink = sink
        self._reading, self.writing = os.pipe()
        os.set_blocking(self._reading, False)
        asyncio.get_running_loop().add_reader(self._reading, self.drain)

    def drain(self) -> None:
        """Pass on what the pipe holds now, without waiting."""
        with suppress(BlockingIOError):
            data = os.read(self._reading, PIPE_BYTES)
            if self.sink:
                self.sink(data)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._reading)
        os.close(self._reading)
        os.close(self.writing)


class Shell:
    """A long-lived `sh`, usually inside the sandbox, that is started on first use."""

    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self._command, self._cwd, self._env = command, cwd, env
        self._process: asyncio.subprocess.Process | None = None

    async def run(
        self, argv: Sequence[str], stdout: Sink, stderr: Sink | None = None, *, given: str = ""
    ) -> int:
        """Run a command and return its exit status.

        `given` is a line for its standard input. Without `stderr`, both streams go to `stdout`.
        Cancelling kills the command and everything else that the shell started.
        """
        if self._process and self._process.returncode is not None:
            self.close()
        process = self._process or await self.start(stdout, stderr)
        self._stdout.sink, self._stderr.sink = stdout, stderr
        merge = "" if stderr else "2>&1"
        # printf is built in, so no limit on the size of arguments applies.
        feed = f"printf '%s\\n' {shlex.quote(given)} |" if given else ""
        line = f"({feed} exec {shlex.join(argv)}) </dev/null {merge}; echo $? >&0\n"
        loop = asyncio.get_running_loop()
        try:
            answer = b""
            with suppress(ConnectionError):
                await loop.sock_sendall(self._control, os.fsencode(line))
                answer = await loop.sock_recv(self._control, 16)
            status = int(answer) if answer.strip().isdigit() else await process.wait() or 1
        except asyncio.CancelledError:
            self.close()
            raise
        for output in (self._stdout, self._stderr):
            output.drain()
            output.sink = None
        return status

    def close(self) -> None:
        """Kill the shell and what it started. The next `run` starts another."""
        if process := self._process:
            self._process = None
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            for resource in (self._control, self._stdout, self._stderr):
                resource.close()

    async def aclose(self) -> None:
        """Kill the shell and wait for its exit. asyncio complains of a child that outlives the
        loop.
        """
        process = self._process
        self.close()
        if process:
            await process.wait()

    async def start(
        self, stdout: Sink | None = None, stderr: Sink | None = None
    ) -> asyncio.subprocess.Process:
        """Start the shell, so that the next `run` hands its command over without a pause."""
        self._stdout, self._stderr = Output(stdout), Output(stderr)
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=theirs.fileno(),
                stdout=self._stdout.writing,
                stderr=self._stderr.writing,
                cwd=self._cwd,
                env=self._env,
                start_new_session=True,
            )
        return self._process
