"""The product as a new user gets it: installed into a fresh environment, away from the checkout."""

import os
import subprocess
import sys

import pytest

from tests.conftest import public_folder
from tests.support.tools import CHECKOUT

pytestmark = [pytest.mark.online, pytest.mark.timeout(900)]


def wheel(folder):
    build = [sys.executable, "-m", "build", "--outdir", folder, CHECKOUT]
    subprocess.run(build, check=True)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    # Debian 12's pip takes `name @ git+file://` only with a host.
    return CHECKOUT.as_uri().replace("file://", "git+file://localhost", 1)


@pytest.fixture(scope="module")
def machine():
    """The first test downloads the libraries and programs, and the second finds them there."""
    with public_folder() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        yield folder


@pytest.fixture
def venv(machine):
    yield machine / "venv"
    subprocess.run([machine / "venv/bin/pip", "uninstall", "--quiet", "-y", "forgebot"], check=True)
    assert not list(machine.glob("venv/lib/*/site-packages/forgebot/**/*.py"))


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_passes(source, machine, venv, public_tmp, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (scratch := public_tmp / "tmp").mkdir()
    wanted = ["-c", CHECKOUT / "requirements.lock", f"forgebot[demo] @ {source(public_tmp)}"]
    subprocess.run([venv / "bin/pip", "install", "--quiet", "--no-compile", *wanted], check=True)

    demo = subprocess.run(
        [venv / "bin/forgebot", "demo", "--once", "--cache", machine / "cache"],
        cwd=public_tmp,
        env={**os.environ, "TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "The tests pass." in demo.stdout
    assert "/demo/shop/pulls/2" in demo.stdout
    assert "On prices.py, line 2" in demo.stdout
    assert list(scratch.iterdir()) == []
    for package in ("forgebot", "aaau", "forgebot_agents"):
        assert list(venv.glob(f"lib/*/site-packages/{package}/py.typed"))
