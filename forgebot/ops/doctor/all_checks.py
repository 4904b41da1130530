"""Runs every check, in the order in which a mention passes through the system."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from forgebot import forges
from forgebot.app.upkeep.data_folder import as_owner_of
from forgebot.config.load import load
from forgebot.config.settings import Settings
from forgebot.errors import ConfigError
from forgebot.gateway import postgres_of
from forgebot.masking import mask
from forgebot.ops.doctor import machine, webhook
from forgebot.ops.doctor.channels import check_channels
from forgebot.ops.doctor.findings import Check, Finding
from forgebot.ops.doctor.forge import check_forge
from forgebot.ops.doctor.host import check_host
from forgebot.ops.doctor.sign_in import check_sign_in
from forgebot.reports import health
from forgebot.store import flags
from forgebot.store.database import Database


async def examine(config: Path, trial: webhook.WebhookTest | None) -> AsyncIterator[Finding]:
    """Check the installation that this config describes, yielding masked findings."""
    check = Check("config")
    try:
        settings = load(config)
    except ConfigError as error:
        mend = "Correct it. If it is only closed to this account, run doctor with sudo."
        for problem in str(error).splitlines():
            yield check.broken(problem, mend)
        return
    yield check.ok(f"{config} is valid")
    held = [secret.value for key, secret in settings.secrets() if "env" not in key]
    held += [trial.admin_token] if trial else []
    with as_owner_of(settings.server.data_dir):
        async for finding in _examine(settings, config, trial):
            yield replace(finding, text=mask(finding.text, held))


async def _examine(
    settings: Settings, config: Path, trial: webhook.WebhookTest | None
) -> AsyncIterator[Finding]:
    for finding in machine.check_secrets(settings, config):
        yield finding
    url, data_dir = settings.server.database_url, settings.server.data_dir
    database = machine.check_postgres(url.value) if url else machine.check_database(data_dir)
    yield database
    yield machine.check_data_free_space(settings)
    for finding in machine.check_git():
        yield finding
    async with AsyncExitStack() as stack:
        db = None
        if database.state == "ok":
            db = Database(data_dir, server=postgres_of(settings))
            stack.callback(db.close)
            if await db.read(flags.is_paused):
                yield Check("pause").warning("no run starts", "Run `forgebot resume`.")
            owed = await db.read(lambda db: health.owed_to_lost_forges(db, [*settings.forges]))
            for name, words in owed.items():
                yield Check("forge", name).warning(words, "If it was renamed, put the name back.")
        async for finding in machine.check_listeners(settings):
            yield finding
        for name, table in settings.forges.items():
            try:
                forge = forges.connect(name, table)
            except ConfigError as error:
                yield Check("token", name).broken(str(error), "Correct it.")
                continue
            stack.push_async_callback(forge.close)
            async for finding in check_forge(forge, settings):
                yield finding
            async for finding in check_sign_in(forge, settings):
                yield finding
            if trial and trial.forge == name:
                yield await webhook.check_test_webhook(forge, db, trial)
            else:
                yield await webhook.check_record(forge, db)
        private = machine.secret_files(settings, config)
        for name in settings.hosts:
            async for finding in check_host(settings, name, private, db):
                yield finding
        async for finding in check_channels(settings, db):
            yield finding
