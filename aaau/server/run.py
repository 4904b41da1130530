"""`aaau-server run`: puts the parts together, and serves until it is told to stop."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import uvloop

from aaau.errors import BridgeError
from aaau.server import calls, commands, resources
from aaau.server.acceptor import Acceptor
from aaau.server.access import Role, role_groups
from aaau.server.account import AgentAccount, find_agent
from aaau.server.archive import Archive
from aaau.server.audit import AuditLog
from aaau.server.channel import Channel
from aaau.server.connection import EventLoop
from aaau.server.keyfile import KeyFile
from aaau.server.launcher import Launcher
from aaau.server.sessions import Sessions
from aaau.server.settings import Settings
from aaau.server.tunnel import HOST, Tunnel

log = logging.getLogger(__name__)

_PRUNE_EVERY_SECONDS = 3600


def run(settings: Settings) -> None:
    """Take the server's folders and locks, then serve until a signal stops it."""
    agent = find_agent(settings.user)
    if agent.separated and Role.OPERATOR not in role_groups(settings):
        advice = f"create it with `aaau-server init -g {settings.group}`"
        raise BridgeError(f"there is no group {settings.group}: {advice}")
    socket_path, log_dir = Path(settings.socket), Path(settings.log_dir)
    resources.check_socket_path(socket_path)
    os.umask(0o077)
    with ExitStack() as stack:
        resources.make_folder(socket_path.parent, 0o755, agent)
        markers = resources.private_folder(Path(f"{socket_path}.d"))
        taken = f"a server is already running at {socket_path}: stop it, or name another socket"
        stack.enter_context(resources.exclusive_lock(markers, taken))
        resources.make_folder(log_dir, 0o700, agent)
        records = resources.private_folder(log_dir / "sessions")
        taken = f"another server is logging to {log_dir}: name another folder with -l"
        stack.enter_context(resources.exclusive_lock(records, taken))
        launcher = stack.enter_context(closing(Launcher(settings, agent, markers)))
        audit = stack.enter_context(closing(AuditLog(log_dir, settings.retention)))
        # After the forker has started, so that sessions get the usual limit.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        archive = Archive(records, settings.retention)
        uvloop.run(_serve(settings, agent, launcher, archive, audit), loop_factory=EventLoop)


async def _serve(
    settings: Settings, agent: AgentAccount, launcher: Launcher, archive: Archive, audit: AuditLog
) -> None:
    sessions = Sessions(settings, launcher, archive, audit)

    async def serve(channel: Channel) -> int:
        if channel.is_call:
            return await calls.serve(channel, sessions, settings.tunnels)
        return await commands.serve(channel, sessions, settings, agent)

    keys = KeyFile(Path(settings.keys), agent) if settings.listen else None
    tunnels = {
        name: Tunnel(resources.remote_listener(f"{HOST}:{port}"))
        for name, port in settings.tunnels.items()
    }
    acceptor, stopping = Acceptor(settings, agent, audit, keys, serve, tunnels), asyncio.Event()
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    with ExitStack() as stack:
        listeners = []
        if settings.listen:
            key = resources.host_key(Path(settings.host_key))
            remote = stack.enter_context(resources.remote_listener(settings.listen))
            listeners.append((remote, key))
            log.info("listening on %s:%d as %s", *remote.getsockname()[:2], key.get_fingerprint())
        local = stack.enter_context(resources.local_listener(Path(settings.socket), agent))
        listeners.append((local, resources.new_key()))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(acceptor.accept(*listener)) for listener in listeners]
            tasks += [group.create_task(tunnel.serve()) for tunnel in tunnels.values()]
            tasks.append(group.create_task(_housekeeping(acceptor, archive, audit)))
            gc.freeze()  # Collections then skip all that was imported.
            _report_ready(settings, agent, launcher)
            await stopping.wait()
            for task in tasks:
                task.cancel()
    _notify_systemd("STOPPING=1")
    await sessions.close()
    await acceptor.close()


async def _housekeeping(acceptor: Acceptor, archive: Archive, audit: AuditLog) -> None:
    """Apply changes to the key file each second, and the retention limits each hour."""
    while True:
        for _ in range(_PRUNE_EVERY_SECONDS):
            await asyncio.sleep(1)
            acceptor.review_keys()
            audit.summarise_strangers()
        archive.prune()


def _report_ready(settings: Settings, agent: AgentAccount, launcher: Launcher) -> None:
    if not agent.separated:
        log.warning(
            "no separation: sessions run as %s, the server's own account and the only one "
            "admitted, and can read its files and the audit log",
            agent.name,
        )
    log.info("%s", launcher.describe())
    log.info("listening at %s; sessions run as %s", settings.socket, agent.name)
    _notify_systemd("READY=1")


def _notify_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            try:
                systemd.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
            except OSError as error:
                log.warning("cannot notify systemd at %s: %s", address, error)
