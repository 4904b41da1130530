"""Checks a host from within: the bridge, the Python, the sandbox and the agents."""

import os
import shlex
from collections.abc import AsyncIterator, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from msgspec import Struct, structs

from aaau.client import BridgeError
from forgebot.app.upkeep import space
from forgebot.config import agents
from forgebot.config.hosts import HostSettings
from forgebot.config.settings import Policy, Settings
from forgebot.host import bridge_to
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.ops.doctor.machine import check_free_space
from forgebot.ops.doctor.seal import check_seal
from forgebot.runs.hosts import chores
from forgebot.shell_advice import as_root, in_container, logs
from forgebot.store.database import DATABASE_NAME, Database
from forgebot_agents.profiles import Profile

APPARMOR_LIMIT = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_MEND_REMOTE = (
    "See that its bridge runs with `listen` and lists the gateway's key as an operator. "
    "`journalctl -u aaau` there says more, and shows its host key's fingerprint."
)


class _Agent(Struct):
    """What the probe found out about one agent."""

    found: bool
    trouble: str | None = None
    version: str | None = None
    signed_in: bool | None = None


class _Report(Struct):
    """What the probe found out on a host, as the agent's account."""

    account: str
    uid: int
    release: str
    readable: list[str]
    disk: space.Disk
    home: str = "~"
    workspace_trouble: str | None = None
    closed_folder: str | None = None
    commit_trouble: str | None = None
    sandbox_trouble: str | None = None
    agents: dict[str, _Agent] = {}


async def check_host(
    settings: Settings, name: str, private: list[Path], db: Database | None
) -> AsyncIterator[Finding]:
    """Check one host. Its agent account must be unable to read the `private` files."""
    host = settings.hosts[name]
    yield (bridge := await _check_bridge(name, host))
    if bridge.state == "broken":
        return
    policies = _policies_on(settings, name)
    python, check = chores.python_of(host), Check("python", name)
    try:
        report = await _probe(settings, name, policies, private)
    except chores.CannotExecute as error:
        if "home cannot be entered" in str(error):
            chmod = as_root("chmod -R u+rwX")
            mend = f"Give the agent's account a home that it owns, and run `{chmod}` on it."
            yield Check("workspaces", name).broken(str(error), mend)
            return
        yield check.broken(
            f"the agent's account cannot run forgebot with {python}: {error}",
            "Install forgebot with the system's Python where every account may read it, such as "
            f"/opt/forgebot, or name such a Python in hosts.{name}.python.",
        )
        return
    except chores.ChoreFailed as error:
        yield Check("session", name).broken(str(error), f"`{logs('aaau')}` may say more.")
        return
    if report.release == version("forgebot"):
        yield check.ok(f"{report.account} can run {python}")
    else:
        mend = "Upgrade it to this release."
        yield check.warning(f"{python} has forgebot {report.release}", mend)
    if host.url or host.gateway_url:
        yield await _check_way_back(name, host)
    if not host.url:
        yield _check_separation(name, report)
    if db:
        await db.write(partial(space.remember, host=name, disk=report.disk))
    yield check_free_space(name, report.disk.top, report.disk.free, settings.upkeep.min_free_gb)
    check = Check("workspaces", name)
    if report.workspace_trouble:
        yield check.broken(report.workspace_trouble, _mend(report, report.workspace_trouble))
        return
    if trouble := report.commit_trouble:
        yield check.broken(f"an agent could not commit: {trouble}", _mend(report, trouble))
    else:
        yield check.ok(f"{report.account} can check a repository out and commit")
    yield (sandbox := _check_sandbox(name, report, policies))
    if sandbox.state == "ok":
        working = [each for each, agent in report.agents.items() if agent.version]
        yield await check_seal(settings, name, policies, working)
    for finding in _check_agents(settings, name, report, policies):
        yield finding


def _mend(report: _Report, trouble: str) -> str:
    """Advise on a checkout or commit that failed, by its cause."""
    account, data = report.account, f"{report.home}/.local/share/forgebot"
    if "`git` is not on" in trouble:
        return "Install git on that host, in a folder on the bridge's PATH."
    if "No space left" in trouble or "quota exceeded" in trouble:
        return f"Make room in {data}. `forgebot gc` shows what can go."
    if "Read-only file system" in trouble:
        unit = "" if in_container() else ", also in the bridge's unit: `systemctl cat aaau`"
        return f"Mount {data} for writing{unit}."
    if report.closed_folder:
        folder = shlex.quote(report.closed_folder)
        if not Path(report.closed_folder).is_relative_to(report.home):
            return f"Let {account} into {folder}."
        commands = as_root(f"chown -R {account} {folder}", f"chmod -R u+rwX {folder}")
        return f"Run `{commands}`."
    if report.commit_trouble:
        return (
            f"Mend or remove {report.home}/.gitconfig or {report.home}/.config/git/config. "
            "Every run shares them, and any run can change them."
        )
    return f"See that git works for {account}, and that it owns all of {data}."


def _policies_on(settings: Settings, host: str) -> list[Policy]:
    """List the run settings, general or a repository's, that can apply on this host."""
    policies = [settings.runs]
    for table in settings.repos.values():
        given = {key: getattr(table, key) for key in table.model_fields_set}
        given["env"] = settings.runs.env | table.env
        policies.append(settings.runs.model_copy(update=given))
    return [policy for policy in policies if host in (policy.hosts or [host])]


async def _probe(
    settings: Settings, name: str, policies: list[Policy], private: list[Path]
) -> _Report:
    """Have the host's agent account examine itself and its agents."""
    settings = agents.on_host(settings, name)
    profiles, shared = agents.profiles(settings), agents.revealed(settings.runs.env)
    wanted = [*(agent for policy in policies for agent in policy.sequence), *settings.agents]
    wanted = settings.hosts[name].agents or wanted
    envs = [settings.runs.env, *(table.env for table in settings.agents.values())]
    return await chores.run(
        settings.hosts[name],
        "probe",
        _Report,
        agents={n: structs.replace(profiles[n], env=shared | profiles[n].env) for n in wanted},
        sandbox=any(policy.sandbox for policy in policies),
        hidden=[str(path) for path in settings.private_paths()],
        private=[str(path) for path in (*private, settings.server.data_dir / DATABASE_NAME)],
        secrets=list(agents.secret_values(*envs)),
    )


def _check_separation(name: str, report: _Report) -> Finding:
    """Check that the agent's account cannot read the gateway's secrets."""
    check = Check("separation", name)
    if report.uid == os.geteuid():
        return check.warning(
            f"agents run as {report.account}, the gateway's own account",
            "Only the sandbox hides the secrets from them. `sudo forgebot init` sets up both.",
        )
    if report.readable:
        chmod = as_root(f"chmod o= {shlex.join(report.readable)}")
        return check.broken(
            f"the agent's account, {report.account}, can read {', '.join(report.readable)}",
            f"Run `{chmod}`, take {report.account} out of the group of those files, and replace "
            "the secrets.",
        )
    return check.ok(f"{report.account} can read neither the secrets nor the database")


def _check_sandbox(name: str, report: _Report, policies: list[Policy]) -> Finding:
    check = Check("sandbox", name)
    if not any(policy.sandbox for policy in policies):
        return check.warning("it is off, so runs see each other's files", 'Set sandbox = "sealed".')
    if not report.sandbox_trouble:
        return check.ok("bubblewrap works")
    mend = "Run `sudo apt install bubblewrap`, and allow unprivileged user namespaces."
    if in_container():
        mend = (
            "Keep the `security_opt` of compose.yaml, and have the host allow unprivileged user "
            "namespaces. Podman also needs `unmask=ALL` there."
        )
    if APPARMOR_LIMIT.exists() and APPARMOR_LIMIT.read_text().strip() == "1":
        mend += (
            " AppArmor limits them here: load a profile for bwrap, as docs/start/install.md shows."
        )
    return check.broken(report.sandbox_trouble.partition("\n")[0], mend)


def _check_agents(
    settings: Settings, host: str, report: _Report, policies: list[Policy]
) -> Iterator[Finding]:
    suffix = f" on {host}" if len(settings.hosts) > 1 else ""
    profiles = agents.profiles(settings)
    findings = {
        name: _check_agent(Check("agent", name + suffix), name, profiles[name], agent, policies)
        for name, agent in report.agents.items()
    }
    chosen = {n for p in policies if "sequence" in p.model_fields_set for n in p.sequence}
    # The default sequence names more agents than most people have. One of them is enough.
    defaults = [] if "sequence" in settings.runs.model_fields_set else settings.runs.sequence
    chosen.update(settings.hosts[host].agents)
    if not any(findings[name].state != "broken" for name in defaults if name in findings):
        chosen.update(defaults)
    for name, finding in findings.items():
        yield finding if name in chosen else finding.softened()


def _check_agent(
    check: Check, name: str, profile: Profile, agent: _Agent, policies: list[Policy]
) -> Finding:
    program = profile.command[0]
    install = (
        "Install it in /usr/local/bin or the agent's ~/.local/bin, set its `command`, or leave "
        "it out of runs.sequence."
    )
    if in_container():
        install = "Add it to the build argument AGENTS, or leave it out of runs.sequence."
    if not agent.found:
        return check.broken(f"the agent's account finds no program {program}", install)
    if agent.trouble:
        return check.broken(f"{program} does not start: {agent.trouble}", install)
    if agent.version is None or profile.built_in is None:
        return check.ok(f"{program} is there")
    login = f"Run `{as_root('forgebot login')} {name}`. "
    login += profile.built_in.login_advice.format(name=name)
    keys = profile.built_in.sealed_keys
    is_keyed = [
        policy.sandbox == "sealed" and any(key in policy.env or key in profile.env for key in keys)
        for policy in [each for each in policies if name in each.sequence] or policies
    ]
    if any(is_keyed) and not agent.signed_in:
        if all(is_keyed):
            return check.ok(f"{agent.version}; it has a key")
        return check.warning(f"{agent.version}; its key works only in some repositories", login)
    if agent.signed_in is None:
        return check.warning(f"{agent.version}; it does not show whether it is signed in", login)
    if not agent.signed_in:
        return check.broken(f"{agent.version}; it is not signed in", login)
    return check.ok(f"{agent.version}; it has a sign-in or a key")


async def _check_bridge(name: str, host: HostSettings) -> Finding:
    check = Check("bridge", name)
    try:
        async with bridge_to(host) as bridge:
            running = sum(info.running for info in await bridge.sessions())
    except BridgeError as error:
        mend = (
            "Run `sudo systemctl start aaau`, and see that the gateway's account is in the "
            "bridge's group. `journalctl -u aaau` says more."
        )
        if in_container():
            mend = "The container keeps starting it. `docker compose logs` says why it fails."
        return check.broken(str(error), _MEND_REMOTE if host.url else mend)
    return check.ok(f"it admits the gateway at {bridge.socket}. Sessions running: {running}")


async def _check_way_back(name: str, host: HostSettings) -> Finding:
    """Check that a host's runners reach the gateway, by its tunnel or `gateway_url`."""
    if host.is_tunnelled:
        check = Check("tunnel", name)
        try:
            async with bridge_to(host) as bridge:
                return check.ok(f"its runners get port {await bridge.tunnel_port()}")
        except BridgeError as error:
            return check.broken(str(error), "Restart its bridge after that, or set gateway_url.")
    check = Check("gateway_url", name)
    try:
        trouble = await chores.run(host, "reach", str, url=host.gateway_url)
    except chores.ChoreFailed as error:
        trouble = str(error)
    if trouble:
        return check.broken(
            f"from there, {host.gateway_url} leads to no gateway: {trouble}",
            "Have a proxy pass it on to a running gateway's internal_listen, with a certificate "
            "that the host trusts.",
        )
    return check.ok(f"from there, {host.gateway_url} leads to a gateway")
