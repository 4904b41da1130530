"""Checks the agent account from within for `forgebot doctor`, as a run would meet it."""

import asyncio
import os
import pwd
from importlib.metadata import version

from msgspec import Struct, structs

from forgebot_agents import sandbox, storage
from forgebot_agents.chores import disk, trial
from forgebot_agents.chores.locked_workspace import LockedWorkspace, WorkspaceRef
from forgebot_agents.errors import PreparationError, SandboxError
from forgebot_agents.masking import Secrets
from forgebot_agents.profiles import Profile
from forgebot_agents.shell import SH

AGENT_SECONDS = 90


class Probe(Struct, tag="probe"):
    """A request to check the account's sandbox, disk and agents."""

    agents: dict[str, Profile]
    sandbox: bool
    hidden: list[str]
    private: list[str]
    """Files that this account should be unable to read."""
    secrets: list[str]


async def examine(request: Probe) -> dict[str, object]:
    """Run the checks in a temporary workspace, and return the findings."""
    ref = WorkspaceRef(f"probe-{os.getpid()}", f"probe-{os.getpid()}", request.sandbox)
    paths = ref.paths
    report: dict[str, object] = {
        "account": pwd.getpwuid(os.getuid()).pw_name,
        "uid": os.getuid(),
        "release": version("forgebot"),
        "readable": [path for path in request.private if os.access(path, os.R_OK)],
        "home": str(paths.home),
        "disk": disk.measure(),
    }
    try:
        paths.root.mkdir(0o700, parents=True, exist_ok=True)
        paths.workspace.mkdir(parents=True, exist_ok=True)
        try:
            locked = await _entered(ref, request)
        except SandboxError as error:
            report["sandbox_trouble"] = str(error)
            locked = await _entered(structs.replace(ref, sandbox=False), request)
        await trial.check_out(ref, locked)
        secrets = Secrets(request.secrets)
        if trouble := await trial.commit_trouble(locked):
            report["commit_trouble"] = secrets.mask(trouble)[-500:]
        looks = (_check_agent(locked, profile, secrets) for profile in request.agents.values())
        report["agents"] = dict(zip(request.agents, await asyncio.gather(*looks), strict=True))
    except (PreparationError, OSError) as error:
        report["workspace_trouble"] = str(error)
        if closed := trial.closed_folder(paths.root):
            report["closed_folder"] = str(closed)
    finally:
        for file in filter(os.path.exists, (paths.record, paths.cache_lock)):
            file.unlink()
        for folder in filter(os.path.exists, (paths.workspace, paths.cache, paths.temporary)):
            storage.remove(folder)
    return report


async def _entered(ref: WorkspaceRef, request: Probe) -> LockedWorkspace:
    """Return a workspace whose sandbox is known to start. Raises SandboxError."""
    locked = LockedWorkspace(ref, request.hidden, request.agents)
    async with locked.git() as git:
        if not (entry := await git.run_program(SH, "-c", ":")).ok:
            raise sandbox.unusable(entry.stderr)
    return locked


async def _check_agent(
    locked: LockedWorkspace, profile: Profile, secrets: Secrets
) -> dict[str, object]:
    """Report whether an agent is installed and, for a built-in one, its version and login."""
    env = locked.env | profile.env
    try:
        locked.sandbox.require(profile.command[0], env)
    except FileNotFoundError:
        return {"found": False}
    if not profile.built_in:
        return {"found": True}  # With any argument, it might begin to work.
    async with locked.git(env) as shell:

        async def run_agent(*arguments: str) -> tuple[bool, str]:
            result = await shell.run_program(*profile.command, *arguments)
            return result.ok, result.output + result.stderr

        try:
            async with asyncio.timeout(AGENT_SECONDS):
                said = await shell.run_program(*profile.command, "--version")
                lines = secrets.mask(said.output.strip() or said.stderr).splitlines()
                words = " ".join(lines[-3:])[:300]
                if not said.ok:
                    return {"found": True, "trouble": words or "it failed without a word"}
                as_run = structs.replace(profile, env=env)
                signed_in = await profile.built_in.is_signed_in(run_agent, as_run)
        except TimeoutError:
            return {"found": True, "trouble": f"no answer in {AGENT_SECONDS} s"}
    return {"found": True, "version": words, "signed_in": signed_in}
