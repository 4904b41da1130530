"""Looks at the agent account from within, as a run would meet it."""

import asyncio
import os
import pwd
from importlib.metadata import version

from msgspec import Struct, structs

from forgebot_agents import places, sandbox
from forgebot_agents.chores import disk, logins
from forgebot_agents.chores.booth import Booth, Spot
from forgebot_agents.errors import PreparationError, SandboxError
from forgebot_agents.masking import Secrets
from forgebot_agents.profiles import Profile
from forgebot_agents.shell import SH
from forgebot_agents.workspace.git import Result

AGENT_SECONDS = 90


class Probe(Struct, tag="probe"):
    agents: dict[str, Profile]
    sandbox: bool
    hidden: list[str]
    private: list[str]
    """Files that this account should be unable to read."""
    secrets: list[str]


async def examine(request: Probe) -> dict[str, object]:
    spot = Spot(f"probe-{os.getpid()}", f"probe-{os.getpid()}", request.sandbox)
    where = spot.places
    report: dict[str, object] = {
        "account": pwd.getpwuid(os.getuid()).pw_name,
        "uid": os.getuid(),
        "release": version("forgebot"),
        "readable": [path for path in request.private if os.access(path, os.R_OK)],
        "disk": disk.measure(),
    }
    try:
        where.root.mkdir(0o700, parents=True, exist_ok=True)
        where.workspace.mkdir(parents=True, exist_ok=True)
        try:
            booth = await _entered(spot, request)
        except SandboxError as error:
            report["sandbox_trouble"] = str(error)
            booth = await _entered(structs.replace(spot, sandbox=False), request)
        secrets = Secrets(request.secrets)
        looks = (_examine_agent(booth, profile, secrets) for profile in request.agents.values())
        report["agents"] = dict(zip(request.agents, await asyncio.gather(*looks), strict=True))
    except (PreparationError, OSError) as error:
        report["workspace_trouble"] = str(error)
    finally:
        for folder in filter(os.path.exists, (where.workspace, where.cache, where.temporary)):
            places.remove(folder)
    return report


async def _entered(spot: Spot, request: Probe) -> Booth:
    booth = Booth(spot, request.hidden, request.agents)
    async with booth.git() as git:
        if not (entry := await git.other(SH, "-c", ":")).ok:
            raise sandbox.unusable(entry.complaint)
    return booth


async def _examine_agent(booth: Booth, profile: Profile, secrets: Secrets) -> dict[str, object]:
    env, kind = booth.env | profile.env, profile.dialect or profile.protocol
    try:
        booth.sandbox.require(profile.command[0], env)
    except FileNotFoundError:
        return {"found": False}
    if kind not in logins.KNOWN:
        return {"found": True}  # With any argument, it might begin to work.
    async with booth.git(env) as shell:

        async def ask(*arguments: str) -> Result:
            return await shell.other(*profile.command, *arguments)

        try:
            async with asyncio.timeout(AGENT_SECONDS):
                said = await ask("--version")
                lines = secrets.mask(said.output.strip() or said.complaint).splitlines()
                words = " ".join(lines[-3:])[:300]
                if not said.ok:
                    return {"found": True, "trouble": words or "it failed without a word"}
                signed_in = await logins.is_signed_in(kind, ask, env)
        except TimeoutError:
            return {"found": True, "trouble": f"no answer in {AGENT_SECONDS} s"}
    return {"found": True, "version": words, "signed_in": signed_in}
