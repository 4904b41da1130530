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
from aaau.server import calls, commands, places
from aaau.server.access import Role, role_groups
from aaau.server.agent import Agent, find_agent
from aaau.server.archive import Archive
from aaau.server.audit import Audit
from aaau.server.channel import Channel
from aaau.server.door import Door
from aaau.server.host import Host
from aaau.server.keyfile import KeyFile
from aaau.server.sessions import Sessions
from aaau.server.settings import Settings
from aaau.server.tunnel import HOST, Tunnel

log = logging.getLogger(__name__)

_PRUNE_EVERY_SECONDS = 3600


def run(settings: Settings) -> None:
    agent = find_agent(settings.user)
    if agent.separated and Role.OPERATOR not in role_groups(settings):
        advice = f"create it with `aaau-server init -g {settings.group}`"
        raise BridgeError(f"there is no group {settings.group}: {advice}")
    socket_path, log_dir = Path(settings.socket), Path(settings.log_dir)
    places.check_socket_path(socket_path)
    os.umask(0o077)
    with ExitStack() as stack:
        places.make_folder(socket_path.parent, 0o755, agent)
        markers = places.private_folder(Path(f"{socket_path}.d"))
        taken = f"a server is already running at {socket_path}: stop it, or name another socket"
        stack.enter_context(places.sole_user(markers, taken))
        records = places.private_folder(places.make_folder(log_dir, 0o700, agent) / "sessions")
        taken = f"another server is logging to {log_dir}: name another folder with -l"
        stack.enter_context(places.sole_user(records, taken))
        host = stack.enter_context(closing(Host(settings, agent, markers)))
        audit = stack.enter_context(closing(Audit(log_dir, settings.retention)))
        # After the forker has started, so that sessions get the usual limit.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        uvloop.run(_serve(settings, agent, host, Archive(records, settings.retention), audit))


async def _serve(
    settings: Settings, agent: Agent, host: Host, archive: Archive, audit: Audit
) -> None:
    sessions = Sessions(settings, host, archive, audit)

    async def serve(channel: Channel) -> int:
        if channel.is_call:
            return await calls.serve(channel, sessions, settings.tunnels)
        return await commands.serve(channel, sessions, settings, agent)

    keys = KeyFile(Path(settings.keys), agent) if settings.listen else None
    tunnels = {
        name: Tunnel(places.remote_listener(f"{HOST}:{port}"))
        for name, port in settings.tunnels.items()
    }
    door, stopping = Door(settings, agent, audit, keys, serve, tunnels), asyncio.Event()
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    with ExitStack() as stack:
        listeners = []
        if settings.listen:
            key = places.host_key(Path(settings.host_key))
            remote = stack.enter_context(places.remote_listener(settings.listen))
            listeners.append((remote, key))
            log.info("listening on %s:%d as %s", *remote.getsockname()[:2], key.get_fingerprint())
        local = stack.enter_context(places.local_listener(Path(settings.socket), agent))
        listeners.append((local, places.new_key()))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(door.accept(*listener)) for listener in listeners]
            tasks += [group.create_task(tunnel.serve()) for tunnel in tunnels.values()]
            tasks.append(group.create_task(_keep_house(door, archive, audit)))
            gc.freeze()  # Collections then skip all that was imported.
            _announce(settings, agent, host)
            await stopping.wait()
            for task in tasks:
                task.cancel()
    _notify("STOPPING=1")
    await sessions.close()
    await door.close()


async def _keep_house(door: Door, archive: Archive, audit: Audit) -> None:
    while True:
        for _ in range(_PRUNE_EVERY_SECONDS):
            await asyncio.sleep(1)
            door.review_keys()
            audit.summarise_strangers()
        archive.prune()


def _announce(settings: Settings, agent: Agent, host: Host) -> None:
    if not agent.separated:
        log.warning(
            "no separation: sessions run as %s, the server's own account and the only one "
            "admitted, and can read its files and the audit log",
            agent.name,
        )
    log.info("%s", host.describe())
    log.info("listening at %s; sessions run as %s", settings.socket, agent.name)
    _notify("READY=1")


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            try:
                systemd.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
            except OSError as error:
                log.warning("cannot notify systemd at %s: %s", address, error)
