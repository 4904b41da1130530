"""Plans the steps from the machine as it is to a running installation."""

import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from forgebot.config.settings import Settings
from forgebot.ops.container import restarts
from forgebot.ops.install import answers, container, steps, survey, units
from forgebot.ops.install.answers import Answers
from forgebot.ops.install.steps import Step
from forgebot.ops.install.units import BRIDGE, GATEWAY, GATEWAY_ACCOUNT, SOCKET, Layout
from forgebot.shell_advice import in_container

COMMANDS = Path("/usr/local/bin")
SECRET_MODE = 0o640


@dataclass
class Plan:
    """The steps that `init` will take, and what it will tell the operator afterwards."""

    steps: list[Step] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def make(layout: Layout, settings: Settings, given: Answers | None) -> Plan:
    """Plan an installation. `given` is None if a config exists already."""
    plan = Plan()
    if in_container():
        plan.steps += _own_files(layout, settings, given)
        plan.steps.append(Step("restart the gateway, if the container is up", restarts.request))
        plan.remarks += container.remarks(layout)
        return plan
    changed = {
        path: text
        for path, text in units.render(layout).items()
        if not path.exists() or path.read_text(errors="replace") != text
    }
    plan.steps += [steps.write(path, text) for path, text in changed.items()]
    plan.steps += [
        steps.run("systemd-sysusers", str(units.SYSUSERS), purpose="make any missing account"),
        steps.run("systemd-tmpfiles", "--create", str(units.TMPFILES), purpose="make the folders"),
        *_own_files(layout, settings, given),
    ]
    for name in ("forgebot", "aaau"):
        if not os.path.lexists(COMMANDS / name):
            plan.steps.append(steps.link(COMMANDS / name, layout.programs / name))
    plan.steps.append(steps.run("systemctl", "enable", BRIDGE, SOCKET, GATEWAY))
    if not survey.has_systemd():
        plan.remarks.append("systemd is not running here, so nothing starts before the next boot.")
        return plan
    plan.steps += _starting(has_new_listeners=units.UNITS / SOCKET in changed)
    if units.UNITS / BRIDGE in changed and survey.is_active(BRIDGE):
        plan.remarks.append(
            "The bridge's unit has changed. Its restart ends all sessions, so that is left to you: "
            "`forgebot pause`, let runs finish, `systemctl restart aaau`, `forgebot resume`."
        )
    return plan


def _own_files(layout: Layout, settings: Settings, given: Answers | None) -> Iterator[Step]:
    """Yield the steps that give the gateway its config, secrets and data."""
    yield from _new_config(layout.config, given) if given else _old_config(layout.config, settings)
    if survey.has_stray_owners(layout.data_dir):
        yield steps.run("chown", "-R", f"{GATEWAY_ACCOUNT}:", str(layout.data_dir))


def _new_config(config: Path, given: Answers) -> Iterator[Step]:
    """Yield the steps that write the secrets and a first config."""
    write = partial(steps.write, mode=SECRET_MODE, group=GATEWAY_ACCOUNT)
    yield write(config.with_name(given.token_file), f"{given.token}\n")
    for name in (given.webhook_secret_file, answers.ADMIN_TOKEN, answers.VIEWER_TOKEN):
        if (path := config.with_name(name)).exists():
            yield steps.grant(path, SECRET_MODE, GATEWAY_ACCOUNT)
        else:
            yield write(path, f"{secrets.token_hex(32)}\n")
    # Last, so that an init that is cut short begins again.
    yield write(config, given.text())


def _old_config(config: Path, settings: Settings) -> Iterator[Step]:
    """Yield the steps that give the config and the secrets beside it the right owners.

    Files copied in from a backup have the wrong ones. Secrets elsewhere may serve other programs.
    """
    files = {config, *(secret.file for _, secret in settings.secrets() if secret.file)}
    for path in sorted(files):
        is_ours = path.resolve().parent == config.parent.resolve()
        if is_ours and not survey.is_shared_with_gateway(path, SECRET_MODE):
            yield steps.grant(path, SECRET_MODE, GATEWAY_ACCOUNT)


def _starting(*, has_new_listeners: bool) -> Iterator[Step]:
    """Yield the steps that start the units and restart the gateway."""

    def systemctl(verb: str, unit: str) -> Step:
        return steps.run("systemctl", verb, unit, on_failure=partial(survey.journal_tail, unit))

    if has_new_listeners and survey.is_active(SOCKET):
        yield systemctl("stop", SOCKET)
    yield steps.run("systemctl", "daemon-reload")
    yield systemctl("start", BRIDGE)
    yield systemctl("start", SOCKET)
    yield systemctl("restart", GATEWAY)
