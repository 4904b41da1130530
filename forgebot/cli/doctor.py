"""`forgebot doctor`: prints the result of each check of an installation."""

import asyncio
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from forgebot.cli.common import config_path, settings_of
from forgebot.cli.output import one_line, print_json
from forgebot.cli.setup import _forge_and_target, _one_off_token
from forgebot.ops.doctor.findings import Finding

if TYPE_CHECKING:
    from forgebot.ops.doctor.webhook import WebhookTest

app = typer.Typer()

_COLOURS = {"ok": "green", "warning": "yellow", "broken": "red"}


@app.command()
def doctor(
    context: typer.Context,
    hook: Annotated[
        str | None,
        typer.Option(
            metavar="[FORGE:]REPO_OR_ORG",
            help="Have its webhook send a test. It takes a one-off token, as `hook add` does.",
        ),
    ] = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds for that test to arrive.")] = 15,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check each link from the forge to the agents. Exit with 1 if one is broken."""
    from forgebot.ops.doctor.all_checks import examine

    trial = _trial(context, hook, wait) if hook else None

    async def collect() -> list[Finding]:
        found = []
        async for finding in examine(config_path(context), trial):
            found.append(finding)
            if not as_json:
                show(finding)
        return found

    findings = asyncio.run(collect())
    broken = sum(finding.state == "broken" for finding in findings)
    if as_json:
        print_json({"ok": not broken, "checks": list(map(asdict, findings))})
    else:
        print(f"\nBroken links: {broken}." if broken else "\nNo link is broken.")
    sys.exit(1 if broken else 0)


def show(finding: Finding) -> None:
    """Print one finding, with its advice."""
    state = typer.style(f"{finding.state:<8}", fg=_COLOURS[finding.state])
    link = f"{finding.check} {finding.subject}".strip()
    typer.echo(f"{state}{link}: {one_line(finding.text)}")
    if finding.mend:
        typer.echo(f"{'':<8}-> {one_line(finding.mend)}")


def _trial(context: typer.Context, hook: str, seconds: float) -> "WebhookTest":
    """Turn `--hook` into a request for a test webhook, asking for the token that it needs."""
    from forgebot.ops.doctor.webhook import WebhookTest

    forges = list(settings_of(context, with_secrets=False).forges)
    name, target = _forge_and_target(hook, forges)
    return WebhookTest(name, target.strip("/"), _one_off_token(), seconds)
