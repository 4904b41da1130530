"""The shipped files and `init`'s answers, with no server."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from forgebot.config.values import Address
from forgebot.errors import ForgebotError
from forgebot.ops.install import answers, survey, units
from forgebot.ops.install.units import Layout


def test_the_gateways_unit_scores_two_or_better():
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=20", "--json=short"]
    done = subprocess.run([*command, units.shipped() / units.GATEWAY], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)


def test_the_bridges_unit_leaves_a_run_what_sealing_needs():
    """Making and joining namespaces, mounting, and netlink, which brings a loopback up."""
    lines = (units.shipped() / "aaau.service").read_text().splitlines()
    options = dict(line.split("=", 1) for line in lines if "=" in line and line[0] != "#")
    assert not options.keys() & {"RestrictNamespaces", "RestrictAddressFamilies", "PrivateNetwork"}
    assert options["SystemCallFilter"].startswith("~")
    assert not {"@mount", "@privileged", "@process"} & set(options["SystemCallFilter"][1:].split())


def test_the_usual_layout_installs_every_shipped_file_unchanged():
    files = [path.read_text() for path in units.shipped().rglob("*") if path.is_file()]
    assert sorted(units.render(Layout()).values()) == sorted(files)


def test_another_layout_leaves_no_trace_of_the_usual_one():
    layout = Layout(
        Path("/srv/venv/bin"),
        Path("/etc/bot/bot.toml"),
        Path("/srv/data"),
        Path("/srv/agent"),
        Address("::", 80),
        Address("::1", 81),
    )
    text = "".join(units.render(layout).values())
    assert [value for value in Layout() if str(value) in text] == []
    assert [value for value in layout if str(value) not in text] == []


def test_listeners_may_trade_places():
    usual = Layout()
    traded = Layout(listen=usual.internal_listen, internal_listen=usual.listen)
    text = units.render(traded)[units.UNITS / units.SOCKET]
    assert "ListenStream=127.0.0.1:8081\nListenStream=127.0.0.1:8080\n" in text


@pytest.mark.parametrize("path", ["/srv/my bot", "/srv/100%", "/srv/a\nUser=root", "/srv/$HOME"])
def test_a_path_that_a_unit_would_misread_is_refused(path):
    with pytest.raises(ForgebotError, match="cannot stand in a unit"):
        units.render(Layout(data_dir=Path(path)))


def test_places_that_the_units_could_not_use_are_named(tmp_path):
    (tmp_path / "holiday.jpg").touch()
    layout = Layout(programs=Path("/root/venv/bin"), config=Path("/home/a/c"), data_dir=tmp_path)
    found = survey.obstacles(layout)
    assert "could not run /root/venv/bin" in next(found)
    assert "shuts it out of /home/a/c" in next(found)
    assert any("holds other files" in obstacle for obstacle in found)


def test_answers_are_taken_as_people_type_them():
    assert answers.forge_url(" Git.Example.org/ ") == "https://git.example.org"
    assert answers.token("\ufeffabc123\r\n") == "abc123"
    assert answers.names(["alice, bob", "carol bob"]) == ["alice", "bob", "carol"]
    with pytest.raises(ForgebotError, match="one word"):
        answers.token("token abc123")
    with pytest.raises(ForgebotError, match="no user, password"):
        answers.forge_url("https://me:secret@git.example.org")


def test_a_bad_answer_is_refused_in_the_configs_terms():
    given = answers.Answers("home", "gitea", "http://forge", "t", ["*"], ["a/b"], [], {})
    with pytest.raises(ForgebotError, match=r"^forges.home.allowed_users\[0\]: .* no wildcard"):
        given.settings()
