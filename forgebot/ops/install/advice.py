"""What is left for the operator once `init` is done."""

import shlex
import shutil

from forgebot.config.load import SYSTEM_CONFIG
from forgebot.config.settings import Settings
from forgebot.ops.container import restarts
from forgebot.ops.install.units import Layout
from forgebot.shell_advice import as_root, in_container
from forgebot_agents.profiles import AGENTS


def next_steps(settings: Settings, layout: Layout, handle: str) -> list[str]:
    """List what the operator must still do, leaving out what is already installed."""
    is_usual = layout.config == SYSTEM_CONFIG
    forgebot = as_root("forgebot") + ("" if is_usual else f" -c {shlex.quote(str(layout.config))}")
    path = f"{layout.agent_home}/.local/bin:/usr/local/bin:/usr/bin"
    todo = []
    if in_container() and not restarts.is_supervised():
        todo.append("Start it, if it is not up: docker compose up -d")
    lacking = {"git": "git", "bwrap": "bubblewrap", "ssh": "openssh-client"}
    lacking |= {"nsenter": "util-linux"} if settings.runs.sandbox == "sealed" else {}
    if packages := [name for tool, name in lacking.items() if not shutil.which(tool, path=path)]:
        todo.append(f"Install what runs need: sudo apt install {' '.join(packages)}")
    usual = [name for name in settings.runs.sequence if name in AGENTS]
    if usual:
        found = [name for name in usual if shutil.which(name, path=path)]
        agent = (found or usual)[0]
        if not found:
            package = AGENTS[agent].npm_package
            how = f"sudo npm install -g {package}"
            if in_container():
                how = f"add {package} to the build argument AGENTS, and build again"
            todo.append(f"Install an agent: {how}")
        todo.append(f"Sign {agent} in, unless it has a login or a key: {forgebot} login {agent}")
    name, forge = next(iter(settings.forges.items()))
    first = forge.allowed_repos[0]
    repo = "OWNER/REPO" if set(first) & set("*?") else first
    target = f"{name}:{repo}" if len(settings.forges) > 1 else repo
    if forge.app_id:
        todo.append(f"Install the App on {repo}, if it is not yet.")
    else:
        todo.append(f"Give {handle} write access to {repo}, if it has none.")
    if forge.webhook_secret and not (forge.app_id and settings.server.public_url):
        polling = f" (until then, it looks every {forge.poll_seconds:g} s)"
        todo.append(
            f"Add a webhook{polling if forge.poll_seconds else ''}: {forgebot} hook add {target}"
        )
    todo.append(f"Check every link: {forgebot} doctor")
    todo.append(f"Write in an issue: @{handle} what does this repository do?")
    if (token := settings.server.admin_token) and token.file:
        page = settings.server.public_url or settings.server.listen.local_url
        show = as_root(f"cat {token.file}")
        todo.append(f"Watch it at {page}, with the token that `{show}` shows.")
    return todo
