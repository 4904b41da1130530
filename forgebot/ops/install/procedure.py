"""`forgebot init`, once its questions are answered: verify, plan, act, advise."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from forgebot import forges
from forgebot.config.load import load
from forgebot.config.settings import Settings
from forgebot.errors import ForgebotError
from forgebot.masking import mask
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.ops.doctor.forge import check_forge
from forgebot.ops.install import advice, github_app, plan, survey
from forgebot.ops.install.answers import Answers


def install(
    config: Path,
    given: Answers | None,
    *,
    dry_run: bool,
    show: Callable[[Finding], None],
    say: Callable[[str], None],
) -> None:
    """Verify the forges, then take the planned steps, or with `dry_run` only list them."""
    settings = given.settings() if given else _existing(config)
    findings, handle = asyncio.run(_verify(settings))
    for finding in findings:
        show(finding)
    # A config that is in use must not be held hostage by a forge that is away.
    if given and any(finding.state == "broken" for finding in findings):
        raise ForgebotError("nothing was changed. Mend that, and run init again.")
    layout = survey.layout_for(settings, config)
    obstacles = list(survey.obstacles(layout))
    intended = plan.make(layout, settings, given)
    intended.steps += github_app.signing_steps(config, settings, say)
    if dry_run:
        for step in intended.steps:
            say(f"Would {step.words}")
    if obstacles:
        raise ForgebotError("nothing was changed, since " + "\nAlso, ".join(obstacles))
    if dry_run:
        say("Nothing was changed.")
        return
    os.umask(0o022)
    for step in intended.steps:
        say(f"- {step.words}")
        step.take()
    say("\nforgebot is installed." + "".join(f"\n{remark}" for remark in intended.remarks))
    say("\nNext:")
    for number, line in enumerate(advice.next_steps(_existing(config), layout, handle), 1):
        say(f"  {number}. {line}")


def _existing(config: Path) -> Settings:
    """Load an existing config, without its secrets if any comes from the environment.

    Those may be set only in the gateway's unit.
    """
    settings = load(config, with_secrets=False)
    return settings if any(secret.env for _, secret in settings.secrets()) else load(config)


async def _verify(settings: Settings) -> tuple[list[Finding], str]:
    """Check every forge, and return the findings with the first bot's handle."""
    findings, handles = [], []
    for name, table in settings.forges.items():
        credential = table.token or table.app_key
        if credential and credential.env and credential.env not in os.environ:
            text = f"it was not verified, since {credential.env} is not set here"
            findings.append(Check("token", name).warning(text, "Set it, or use a file."))
            continue
        forge = forges.connect(name, table)
        try:
            async for finding in check_forge(forge, settings):
                held = [table.token.value] if table.token else []
                finding = replace(finding, text=mask(finding.text, held))
                # The bot can be given its repositories and rights afterwards.
                can_wait = finding.check in ("repositories", "rights")
                findings.append(finding.softened() if can_wait else finding)
                if (finding.check, finding.state) == ("token", "ok"):
                    handles.append((await forge.me()).handle)
        finally:
            await forge.close()
    return findings, next(iter(handles), "BOT")
