"""`forgebot init`: asks the operator's questions, and then installs."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from forgebot.cli.doctor import show
from forgebot.errors import ForgebotError
from forgebot.shell_advice import in_container

app = typer.Typer()

TOKEN_VARIABLE = "FORGEBOT_FORGE_TOKEN"
_SEVERAL = "Repeat it, or use commas."


@app.command()
def init(
    context: typer.Context,
    url: Annotated[str | None, typer.Option(help="The forge's address.")] = None,
    token_file: Annotated[
        Path | None,
        typer.Option(help=f"The bot's token; - is standard input. Else ${TOKEN_VARIABLE}."),
    ] = None,
    as_app: Annotated[
        bool, typer.Option("--app", help="On GitHub, set up an App in place of a token.")
    ] = False,
    org: Annotated[str | None, typer.Option(help="The organisation to own a new App.")] = None,
    app_id: Annotated[str | None, typer.Option(help="The id of an App that exists.")] = None,
    app_key_file: Annotated[
        Path | None, typer.Option(help="Its private key; - is standard input.")
    ] = None,
    user: Annotated[list[str] | None, typer.Option(help=f"Who may ask. {_SEVERAL}")] = None,
    repo: Annotated[
        list[str] | None,
        typer.Option(
            help=f"OWNER/NAME or OWNER/*. {_SEVERAL} "
            "Default: those users' own, or else those that the bot is in."
        ),
    ] = None,
    agent: Annotated[
        list[str] | None, typer.Option(help=f"The agent, then its fallbacks. {_SEVERAL}")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="forgejo, gitea, github or gitlab. Default: ask the forge.")
    ] = None,
    name: Annotated[str, typer.Option(help="What the config calls this forge.")] = "home",
    public_url: Annotated[
        str | None, typer.Option(help="Where the forge and people reach the gateway.")
    ] = None,
    listen: Annotated[str | None, typer.Option(help="Default: 127.0.0.1:8080.")] = None,
    internal_listen: Annotated[str | None, typer.Option(help="Default: 127.0.0.1:8081.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Verify, and show the plan. Change nothing.")
    ] = False,
) -> None:
    """Set this machine up: accounts, folders, secrets, config and systemd units.

    It asks for what the options leave out. Run again, it keeps the config and the secrets, brings
    the units into line with them and restarts the gateway.
    """
    from forgebot.config.forge_kinds import FORGE_KINDS
    from forgebot.config.load import SYSTEM_CONFIG
    from forgebot.forges import checkup
    from forgebot.ops.install import answers, container, discovery, github_app, procedure

    if os.geteuid() != 0 and not dry_run:
        raise ForgebotError("init makes accounts and services. Run it with sudo, or --dry-run.")
    named = context.obj or os.environ.get("FORGEBOT_CONFIG") or SYSTEM_CONFIG
    config, given = Path(os.path.abspath(named)), None
    server = {"listen": listen, "internal_listen": internal_listen, "public_url": public_url}
    as_app = as_app or any((org, app_id, app_key_file))
    if _exists(config):
        print(f"{config} exists, and is kept as it is.")
        if any((url, token_file, as_app, user, repo, agent, kind, *server.values())):
            print("The options were not applied. To change a setting, edit that file.")
    else:
        url = answers.forge_url(url or _ask("The forge's address", "--url"))
        if in_container():
            server["listen"] = listen or container.LISTEN
            if note := container.note_on_forge(url):
                print(note)
        kind = (kind or checkup.recognise(url)).lower()
        if kind not in checkup.KINDS:
            raise ForgebotError(f"--kind: expected one of {', '.join(checkup.KINDS)}")
        number = None
        if not as_app:
            token = answers.token(_token(token_file, checkup.KINDS[kind].token_advice))
        elif token_file or not FORGE_KINDS[kind].has_apps:
            raise ForgebotError("an App is only for GitHub, and takes the place of --token-file")
        else:
            if not app_id:
                print(github_app.instructions(url, name, org, public_url))
            number = answers.app_id(app_id or _ask("The App ID", "--app-id and --app-key-file"))
            key_file = app_key_file or Path(_ask("The private key's file", "--app-key-file"))
            token = answers.app_key(_read(Path(os.path.expanduser(key_file)), "--app-key-file"))
        users = answers.names(user or [_ask("Who may ask the bot (user names)", "--user")])
        chosen = {key: value for key, value in server.items() if value}
        agents, repos = answers.names(agent or []), answers.names(repo or [])
        given = answers.Answers(name, kind, url, token, users, repos, agents, chosen, number)
        if not repo:
            seen = discovery.owners_seen(given)
            if seen:
                print(f"The bot has access to repositories in {', '.join(seen)}.")
            usual = ", ".join(discovery.proposal(users, seen, is_confirmed=sys.stdin.isatty()))
            repos = answers.names([_ask("In which repositories", "--repo", usual)])
            print(f"allowed_repos will be {', '.join(repos)}.")
            given = replace(given, repos=repos)
    procedure.install(config, given, dry_run=dry_run, show=show, say=typer.echo)


def _exists(config: Path) -> bool:
    try:
        return config.exists()
    except PermissionError:
        raise ForgebotError(f"{config.parent} is closed to this account. Use sudo.") from None


def _ask(question: str, option: str, default: str | None = None, *, hidden: bool = False) -> str:
    """Ask on the terminal. Without one, use the default or name the option to give."""
    if sys.stdin.isatty():
        return str(typer.prompt(question, default=default, hide_input=hidden))
    if default is None:
        raise ForgebotError(f"there is no terminal to ask on, so give {option}")
    return default


def _token(file: Path | None, advice: str) -> str:
    """Read the bot's token from a file, the environment or a prompt."""
    if file is None:
        if not os.environ.get(TOKEN_VARIABLE) and sys.stdin.isatty():
            print(advice)
        ways = f"--token-file or ${TOKEN_VARIABLE}"
        return os.environ.get(TOKEN_VARIABLE) or _ask("The bot's token", ways, hidden=True)
    return _read(file, "--token-file")


def _read(file: Path, option: str) -> str:
    """Read a secret from a file, or from standard input."""
    try:
        content = sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()
        return content.decode()
    except OSError as error:
        # Not named, since it may be the secret itself, typed in the wrong place.
        raise ForgebotError(f"cannot read the {option}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ForgebotError(f"the {option} is not UTF-8 text. Save it as UTF-8.") from None
