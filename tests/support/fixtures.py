"""Fixtures that make a `Deployment`."""

from contextlib import ExitStack, closing

import pytest

from forgebot.store.database import Database, postgres_at
from tests.support.deployment import Deployment
from tests.support.faulty_forge import FaultyForge
from tests.support.forge_site import GiteaSite


@pytest.fixture
def site(gitea):
    return GiteaSite(gitea)


@pytest.fixture
def deploy(installed, public_tmp, site, database_url):
    with ExitStack() as stack:

        def make(accounts=None, **repo_options):
            made = Deployment(installed, public_tmp, site, accounts, **repo_options)
            if database_url:
                made.config["server"]["database_url"] = database_url
            return stack.enter_context(closing(made))

        yield make


@pytest.fixture
def bot(deploy):
    """Not started yet. Everything shares the tests' account."""
    return deploy()


@pytest.fixture
def separated(deploy, accounts):
    """Not started yet. The gateway, the agent and a person each have an account."""
    return deploy(accounts, private=True)


@pytest.fixture
def faulty(bot):
    with FaultyForge(bot.site.url) as forge:
        bot.forge["url"] = forge.url
        yield forge
        if bot.process:  # Or it would log what becomes of its calls as this forge closes.
            bot.stop_gateway(kill=True)


@pytest.fixture
def open_database(tmp_path, database_url):
    with ExitStack() as stack:

        def make(wake=None):
            server = postgres_at(database_url) if database_url else None
            return stack.enter_context(closing(Database(tmp_path / "data", wake, server)))

        yield make
