"""The Dockerfile and compose.yaml agree with the rest of the project."""

import re

from forgebot.config.settings import Policy
from forgebot.ops.container import services
from forgebot.ops.install import units
from tests.support.tools import CHECKOUT, NPM

DOCKERFILE = (CHECKOUT / "Dockerfile").read_text()


def test_the_image_has_the_default_agents_in_the_versions_that_are_tested():
    packages = re.search(r'ARG AGENTS="(.*)"', DOCKERFILE)[1].split()
    assert [NPM[package] for package in packages] == Policy().sequence


def test_the_image_makes_every_account_and_group_that_a_server_gets():
    listed = (units.shipped() / "sysusers.d/forgebot.conf").read_text()
    made = re.findall(r"groupadd --gid \d+ (\S+)", DOCKERFILE)
    assert sorted(made) == sorted(re.findall(r"^[gu] (\S+)", listed, re.M))


def test_compose_waits_for_both_services_to_stop():
    minutes = re.search(r"stop_grace_period: (\d+)m", (CHECKOUT / "compose.yaml").read_text())[1]
    assert 60 * int(minutes) > 2 * services.STOP_SECONDS
