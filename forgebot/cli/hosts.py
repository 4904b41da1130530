"""`forgebot host add`, `drain` and `resume`."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from forgebot.cli.common import config_path, connect, settings_of
from forgebot.cli.output import progress, say
from forgebot.errors import ForgebotError
from forgebot.shell_advice import as_root

if TYPE_CHECKING:
    from forgebot.config.settings import Settings
    from forgebot.ops.doctor.findings import Finding

app = typer.Typer(
    name="host", help="Manage the machines on which agents run.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command()
def add(
    context: typer.Context,
    name: Name,
    url: Annotated[str, typer.Argument(metavar="URL", help="ssh://HOST:PORT, its bridge.")],
    fingerprint: Annotated[
        str | None, typer.Option(help="SHA256:..., as the bridge logs it. Default: ask.")
    ] = None,
    capacity: Annotated[int, typer.Option(min=1, help="Runs at once.")] = 4,
    agent: Annotated[
        list[str] | None, typer.Option(help="One that it has; repeat it. Default: all.")
    ] = None,
    gateway_url: Annotated[
        str | None, typer.Option(help="Where its runners reach a gateway. Default: a tunnel.")
    ] = None,
    python: Annotated[
        str | None, typer.Option(help="Its Python with forgebot. Default: the path of this one.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(help="The gateway's key. Default: hosts.key beside the config.")
    ] = None,
) -> None:
    """Pin a remote host's key, check the host, and add it to the config."""
    from forgebot.config.hosts import ssh_address
    from forgebot.config.load import load_extended
    from forgebot.ops.install import add_host

    config, name = config_path(context), name.strip().lower()
    if name in settings_of(context).hosts:
        raise ForgebotError(f"{config} already has a host called {name}")
    try:
        address = ssh_address(url if "://" in url else f"ssh://{url}")
    except ValueError as error:
        raise ForgebotError(str(error)) from None
    host_key = asyncio.run(add_host.host_key_at(address))
    _confirm(host_key.get_fingerprint(), fingerprint)
    own = add_host.own_key(key or config.with_name(add_host.KEY_NAME), config)
    given: dict[str, Any] = {
        "url": f"ssh://{address}",
        "key": {"file": str(key.absolute()) if key else add_host.KEY_NAME},
        "host_key": add_host.public_line(host_key),
        "gateway_url": gateway_url,
        "capacity": capacity,
        "agents": agent,
        "python": python,
    }
    table = {setting: value for setting, value in given.items() if value}
    more = add_host.addition(config.read_text("utf-8-sig"), name, table)
    findings = asyncio.run(_check(load_extended(config, more), name))
    broken = {finding.check for finding in findings if finding.state == "broken"}
    if "bridge" in broken:
        print(f"\nThe host's /etc/aaau/keys needs:\nforgebot operator {add_host.public_line(own)}")
    # An agent is signed in with `forgebot login`, which needs the host in the config.
    if broken - {"agent"}:
        raise ForgebotError(f"{name} was not added. Mend what is broken, and run this again.")
    try:
        with config.open("a", encoding="utf-8") as file:
            file.write(more)
    except OSError as error:
        raise ForgebotError(f"cannot write {config}: {error.strerror}. Add:\n{more}") from None
    print(f"\nAdded {name} to {config}. Restart the gateway, with `{as_root('forgebot init')}`.")
    sys.exit(1 if broken else 0)


def _confirm(found: str, expected: str | None) -> None:
    """Compare a host's fingerprint with the expected one, or ask the operator to."""
    where = "The bridge logs its own at each start: see `journalctl -u aaau` there."
    if expected is not None:
        if expected.strip().removeprefix("SHA256:") != found.removeprefix("SHA256:"):
            raise ForgebotError(f"that host's key is {found}, not the one given. {where}")
    elif not sys.stdin.isatty():
        raise ForgebotError(f"that host's key is {found}. {where} Give it with --fingerprint.")
    elif not typer.confirm(f"That host's key is {found}. {where}\nAre they the same?"):
        raise ForgebotError("the host was not added")


async def _check(settings: "Settings", name: str) -> list["Finding"]:
    """Run doctor's checks on one host, printing each result."""
    from forgebot.cli.doctor import show
    from forgebot.ops.doctor.host import check_host

    findings = []
    async for finding in check_host(settings, name, [], None):
        show(finding)
        findings.append(finding)
    return findings


@app.command()
def drain(
    context: typer.Context,
    name: Name,
    wait: Annotated[bool, typer.Option("--wait", help="Return when it has no run left.")] = False,
) -> None:
    """Let a host's runs finish, and start no more there."""
    with connect(context) as gateway, progress() as report:
        name = gateway.act("POST", f"/v1/hosts/{quote(name, safe='')}/drain")["host"]
        for state in gateway.watch("/v1/state", limit=1):
            left = sum(each["used"] for each in state["hosts"] if each["name"] == name)
            if not (wait and left):
                break
            report(f"Waiting for the runs on {name}: {left}")
    say(f"{name} is drained until `forgebot host resume {name}`. Runs still under way: {left}.")


@app.command()
def resume(context: typer.Context, name: Name) -> None:
    """Start runs on a drained host again."""
    with connect(context) as gateway:
        name = gateway.act("POST", f"/v1/hosts/{quote(name, safe='')}/resume")["host"]
    print(f"{name} takes runs again.")
