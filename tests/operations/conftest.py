import pytest

from tests.support.waiting import PATIENCE


@pytest.fixture
def sudo(installed):
    """Runs a deployment's `forgebot` as the tests' own account, which is root where it can be."""

    def run(bot, *arguments, **variables):
        return installed.launcher.run(
            bot.command(*map(str, arguments)),
            env=installed.env(**variables),
            cwd="/",
            input="",
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )

    return run
