import subprocess
import sys

import pytest

from tests.support.tools import CHECKOUT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def campaign(*arguments):
    command = [sys.executable, "-m", "tests.soak", *map(str, arguments)]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(done.stdout)
    return done.returncode, done.stdout + done.stderr


def test_every_promise_holds_under_each_kind_of_fault():
    status, said = campaign(
        "--mentions", 70, "--threads", 8, "--repos", 3, "--faults", 19, "--rate", 2
    )
    assert status == 0, said


def test_the_campaign_fails_when_de_duplication_is_broken_or_a_hang_spreads():
    hang = "--faults", 1, "--only", "repo_hangs", "--hang-all", "--starved", 1
    status, said = campaign("--mentions", 15, "--threads", 2, "--repos", 2, "--forget-keys", *hang)
    assert status == 1, said
    assert "was handed to an agent twice" in said
    assert "no healthy repository was served" in said
