"""The options, the selection of tests, and the fixtures that every folder may use."""

import os
import signal
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import installed as installs
from tests.support import network
from tests.support.accounts import Accounts
from tests.support.gitea import Gitea
from tests.support.launcher import ForkingLauncher
from tests.support.postgres import Postgres
from tests.support.tools import CHECKOUT

pytest_plugins = ["tests.support.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# Tests with one of these marks run only under the option of the same name.
APART = ("online", "systemd", "container")
# `--fast` leaves out whatever uses one of these, directly or through other fixtures.
SLOW_FIXTURES = {"installed", "accounts", "offline", "browser", "octokit", "site"}


def pytest_addoption(parser):
    for mark in APART:
        parser.addoption(f"--{mark}", action="store_true", help=f"run only the tests marked {mark}")
    parser.addoption("--postgres", action="store_true", help="use PostgreSQL wherever possible")
    parser.addoption(
        "--fast",
        action="store_true",
        help="run only the tests that need no server, browser, agent, root or `make tools`",
    )


def pytest_configure(config):
    # What `nohup` or a shell's background job ignores, every program under test would ignore too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # Workers inherit the namespace. The container's tests make their own, once the image is built.
    installs_packages = config.getoption("--online") or config.getoption("--container")
    if not installs_packages and not network.is_isolated():
        network.isolate()


def pytest_generate_tests(metafunc):
    if "database_url" in metafunc.fixturenames:
        if metafunc.config.getoption("--postgres"):
            metafunc.parametrize("database_url", ["postgres"], indirect=True)
        elif metafunc.definition.get_closest_marker("both_databases"):
            metafunc.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


def is_slow(item):
    # `database_url` asks for its server only as the test runs, so the fixtures do not show that.
    if hasattr(item, "callspec") and item.callspec.params.get("database_url") == "postgres":
        return True
    return bool(item.get_closest_marker("slow") or SLOW_FIXTURES.intersection(item.fixturenames))


def pytest_collection_modifyitems(config, items):
    asked = {mark for mark in APART if config.getoption(f"--{mark}")}
    items[:] = [item for item in items if set(filter(item.get_closest_marker, APART)) == asked]
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=list(filter(is_slow, items)))
        items[:] = [item for item in items if not is_slow(item)]
    # The longest tests go first, or they would end the run with the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_short_campaign.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, but this one skipped: {report.longrepr}"
    return report


@contextmanager
def public_folder(parent=None):
    with tempfile.TemporaryDirectory(prefix="fbt-", dir=parent) as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def public_tmp():
    """Like `tmp_path`, but open to other accounts and short enough for a socket's path."""
    with public_folder() as folder:
        yield folder


@pytest.fixture(scope="session")
def installed(pytestconfig):
    """The product's commands and the tests' programs, where any account can run them."""
    if pytestconfig.getoption("--fast"):
        pytest.skip("it asks for the tests' programs only as it runs; mark it `slow`")
    if not (installs.in_place().tools / "gitea").exists():
        pytest.fail("the tests' programs are missing: run `make tools`")
    if not os.access(program := installs.in_place().forge, os.X_OK) or program.is_dir():
        pytest.fail(f"FORGEJO_BIN names {program}, which is not a program")
    with ExitStack() as stack:
        if os.geteuid() != 0 or installs.is_public(CHECKOUT):
            found = installs.in_place()
        else:
            found = installs.copy_to(stack.enter_context(public_folder("/var/tmp")))
        yield replace(found, launcher=stack.enter_context(closing(ForkingLauncher(found))))


@pytest.fixture(scope="session")
def accounts():
    """Creates Unix accounts and groups, and removes them when the tests end."""
    if os.geteuid() != 0:
        pytest.skip("creating Unix accounts needs root")
    if not installs.is_public(Path(sys.executable).resolve()):
        pytest.skip("other accounts cannot run this Python; try `make PYTHON=/usr/bin/python3`")
    with public_folder() as homes:
        made = Accounts(homes)
        try:
            yield made
        finally:
            made.remove()


@pytest.fixture(scope="session")
def offline():
    """Required by every test that runs a real agent, since those call their vendors."""
    if not network.is_isolated():
        pytest.skip("real agents run only in a network namespace, which this machine refuses")


@pytest.fixture(scope="session")
def gitea(installed):
    """One real Gitea, or Forgejo, that all tests share, so they must use fresh names."""
    with Gitea(installed.forge) as server:
        yield server


@pytest.fixture(scope="session")
def postgres(installed):
    with Postgres(installed.tools) as server:
        yield server


@pytest.fixture
def database_url(request):
    """A fresh PostgreSQL database's URL in a test's `postgres` variant, else None for SQLite."""
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres").create()
    return None
