"""Proves a host's seal from inside a run, or recommends sealing where it is not set."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from forgebot.config import agents
from forgebot.config.settings import Policy, Settings
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.runs.hosts import chores

_RECOMMENDATION = (
    'Set sandbox = "sealed" and network_requests = true under [runs], and list the hosts that '
    "your builds need in `network`. Workspaces and conversations are kept: "
    "see docs/guides/sealed-runs.md."
)


class _Report(Struct):
    """What a sealed run found. `agents` has those that do not start in it, with why."""

    trouble: str = ""
    flaws: list[str] = []
    agents: dict[str, str] = {}


async def check_seal(
    settings: Settings, host: str, policies: Sequence[Policy], working: Collection[str]
) -> Finding:
    """Try a sealed run on a host, with the built-in agents that are `working` outside one."""
    check = Check("seal", host)
    if not (sealed := [policy for policy in policies if policy.sandbox == "sealed"]):
        shared = "runs are not sealed, so they have the network, API keys and one shared home"
        return check.warning(shared, _RECOMMENDATION)
    try:
        report = await _probe(agents.on_host(settings, host), host, sealed, working)
    except chores.ChoreFailed as error:
        return check.broken(str(error), "Sealing needs this release of forgebot on the host.")
    if report.trouble:
        mend = "Sealing needs bubblewrap, `nsenter` from util-linux, and network namespaces."
        return check.broken(f"a sealed run cannot start: {report.trouble.splitlines()[0]}", mend)
    if report.flaws:
        mend = "See that `bwrap` and `nsenter` are the system's own, and report this if they are."
        return check.broken(f"a sealed run {', and '.join(report.flaws)}", mend)
    if report.agents:
        said = "; ".join(
            f"{name} does not start sealed: {why}" for name, why in report.agents.items()
        )
        return check.broken(said, "List the files that it needs in `visible`.")
    proof = (
        "from inside a run, an API key, the host's loopback and the account's home are out of reach"
    )
    if len(sealed) < len(policies):
        return check.warning(f"{proof}, but not all runs here are sealed", _RECOMMENDATION)
    return check.ok(proof)


async def _probe(
    settings: Settings, host: str, sealed: Sequence[Policy], working: Collection[str]
) -> _Report:
    profiles, shared = agents.profiles(settings), agents.revealed(settings.runs.env)
    envs = [settings.runs.env, *(table.env for table in settings.agents.values())]
    return await chores.run(
        settings.hosts[host],
        "seal",
        _Report,
        agents={n: structs.replace(profiles[n], env=shared | profiles[n].env) for n in working},
        visible=sorted({path for policy in sealed for path in policy.visible}),
        hidden=[str(path) for path in settings.private_paths()],
        secrets=list(agents.secret_values(*envs)),
    )
