"""Checks the gateway's own machine: its secrets, data, disk and listeners."""

import os
import pwd
import re
import shlex
import shutil
import stat
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path

import httpx

from forgebot.app.upkeep.data_folder import owner_of
from forgebot.app.upkeep.space import GB
from forgebot.certificates import tls
from forgebot.config.agents import secret_values
from forgebot.config.settings import Settings
from forgebot.errors import ForgebotError
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.shell_advice import as_root, in_container, logs
from forgebot.store import migrate
from forgebot.store.database import DATABASE_NAME, postgres_at

ANSWER_SECONDS = 20
RESTORE = "Stop the gateway. `forgebot restore --replace DIR` then puts a backup back."


def secret_files(settings: Settings, config: Path) -> list[Path]:
    """List the files that hold secrets, including the config if one is written in it."""
    files = []
    for key, secret in settings.secrets():
        if secret.file:
            files.append(secret.file)
        elif secret.is_inline and ("env" not in key or any(secret_values({str(key[-1]): secret}))):
            files.append(config.absolute())
    return list(dict.fromkeys(files))


def check_secrets(settings: Settings, config: Path) -> Iterator[Finding]:
    """Check that only the gateway can read its secrets. Call it as the gateway's account."""
    check, files, sound = Check("secrets"), secret_files(settings, config), True
    account = pwd.getpwuid(os.geteuid())
    for path in dict.fromkeys([config.absolute(), *files]):
        quoted = shlex.quote(str(path))
        if not os.access(path, os.R_OK, effective_ids=True):
            sound = False
            commands = as_root(f"chgrp {account.pw_name} {quoted}", f"chmod 640 {quoted}")
            yield check.broken(
                f"the gateway's account, {account.pw_name}, cannot read {path}",
                f"Run `{commands}`, and let that account enter its folder.",
            )
        elif path in files and _is_open_to_all(path):
            sound = False
            mend = f"Run `{as_root('chmod o=')} {quoted}`, and replace the secrets in it."
            yield check.broken(f"every account can read or change {path}", mend)
    if sound:
        yield check.ok("the gateway can read them, and their files are closed to others")


def _is_open_to_all(path: Path) -> bool:
    real = path.resolve()
    is_reachable = all(folder.stat().st_mode & stat.S_IXOTH for folder in real.parents)
    return is_reachable and bool(real.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH))


def check_database(data_dir: Path) -> Finding:
    check, path, quoted = Check("database"), data_dir / DATABASE_NAME, shlex.quote(str(data_dir))
    owner = owner_of(data_dir)
    if owner and not os.access(data_dir, os.R_OK | os.W_OK | os.X_OK, effective_ids=True):
        mend = f"Run doctor with sudo. If you did, run `{as_root('chmod 700')} {quoted}`."
        return check.broken(f"{data_dir} is closed to this account", mend)
    # A gateway makes this lock just before its database.
    if owner and (data_dir / "lock").exists() and not (path.exists() and path.stat().st_size):
        return check.broken(f"{path} is gone, though a gateway has run here", RESTORE)
    if not (owner and path.exists()):
        return check.warning(f"{path} does not exist yet", "The gateway makes it when it starts.")
    for entry in (path, *data_dir.glob(f"{DATABASE_NAME}-*"), *data_dir.glob("lock")):
        if not os.access(entry, os.R_OK | os.W_OK, effective_ids=True) and entry.exists():
            commands = as_root(f"chown -R {owner.pw_name}: {quoted}", f"chmod -R u+rw {quoted}")
            return check.broken(f"the gateway's account cannot write {entry}", f"Run `{commands}`.")
    try:
        found = migrate.inspect(path)
    except ForgebotError as error:
        return check.broken(str(error), RESTORE)
    return _judge(found, str(path))


def check_postgres(url: str) -> Finding:
    try:
        postgres = postgres_at(url)
        return _judge(postgres.inspect(), postgres.name)
    except ForgebotError as error:
        return Check("database").broken(str(error), "Check the server, and server.database_url.")


def _judge(found: migrate.Contents, name: str) -> Finding:
    """Judge a database by its format version."""
    check = Check("database")
    if found.format is None:
        return check.warning(f"{name} is empty", "The gateway makes its tables when it starts.")
    if not found.is_current:
        mend = "Restart the gateway, which copies it and brings it up to date."
        return check.warning(f"{name} is from an older release", mend)
    return check.ok(f"{name} is sound. Threads: {found.threads}")


def check_free_space(subject: str, place: str, free: int, floor_gb: float) -> Finding:
    """Judge a disk's free space against the floor below which runs wait."""
    check, words = Check("disk", subject), f"{free / GB:.1f} GB free at {place}"
    mend = "Make room; `forgebot gc` shows what can go. The floor is upkeep.min_free_gb."
    if free < floor_gb * GB:
        return check.broken(f"{words}, under the floor of {floor_gb:g} GB, so runs wait", mend)
    if free < 2 * floor_gb * GB:
        return check.warning(f"{words}; runs will wait below {floor_gb:g} GB", mend)
    return check.ok(words)


def check_data_free_space(settings: Settings) -> Finding:
    data_dir = settings.server.data_dir
    place = next(folder for folder in (data_dir, *data_dir.parents) if os.path.exists(folder))
    free = shutil.disk_usage(place).free
    return check_free_space("data_dir", str(place), free, settings.upkeep.min_free_gb)


def check_git() -> Iterator[Finding]:
    """Report a git that is missing or too old to check pushes with, and nothing otherwise."""
    said = ""
    with suppress(OSError):
        said = subprocess.run(["git", "version"], capture_output=True, text=True).stdout
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < (2, 31):
        mend = "Install git 2.31 or later on the gateway's machine."
        yield Check("git").broken("no push can be checked, so all are refused", mend)


async def check_listeners(settings: Settings) -> AsyncIterator[Finding]:
    server, check = settings.server, Check("gateway")
    start = "Run `sudo systemctl restart forgebot`"
    if in_container():
        start = "Run `docker compose up -d`, and doctor with `exec`, not `run`"
    start += f"; `{logs('forgebot')}` says why it fails."
    if trouble := await _trouble(server.listen.local_url, direct=True):
        yield check.broken(f"no gateway answers at {server.listen}: {trouble}", start)
        return
    try:
        await _get(server.internal_listen.local_url, direct=True)
    except httpx.HTTPError:
        yield check.broken(f"runners get no answer at {server.internal_listen}", start)
        return
    if await _trouble(server.listen.local_url, "/readyz/gateway", direct=True):
        mend = f"`{logs('forgebot')}` says what is wrong with it."
        yield check.broken("it answers, but cannot use its database", mend)
        return
    yield check.ok(f"it answers at {server.listen}, and to runners at {server.internal_listen}")
    if server.public_url:
        check = Check("public_url")
        if trouble := await _trouble(server.public_url, direct=False):
            # Some networks give a machine no way to its own public address.
            yield check.warning(
                f"from here, {server.public_url} does not lead to the gateway: {trouble}",
                f"Have the reverse proxy pass it on to {server.listen.local_url}, and check its "
                "certificate and DNS.",
            )
        else:
            yield check.ok(f"{server.public_url} leads to a gateway")


async def _get(url: str, path: str = "/healthz", *, direct: bool) -> httpx.Response:
    async with httpx.AsyncClient(
        trust_env=not direct, timeout=ANSWER_SECONDS, verify=tls()
    ) as client:
        return await client.get(url + path)


async def _trouble(url: str, path: str = "/healthz", *, direct: bool) -> str | None:
    """Return why a probe at this address does not answer well, or None if it does."""
    try:
        response = await _get(url, path, direct=direct)
    except httpx.HTTPError as error:
        return str(error) or type(error).__name__
    return None if response.is_success else f"{path} gives {response.status_code}"
