import subprocess
import sys

import pytest
from msgspec.structs import replace

from forgebot_agents import drivers
from forgebot_agents.profiles import BUILT_IN, PROTOCOLS


def test_an_unknown_protocol_lists_the_known_ones():
    with pytest.raises(LookupError, match=", ".join(sorted(PROTOCOLS))):
        drivers.load("morse")


def test_a_package_can_add_a_protocol(tmp_path, monkeypatch):
    (tmp_path / "morse_driver.py").write_text(
        "from forgebot_agents.drivers import Driver\nclass Morse(Driver): ..."
    )
    (info := tmp_path / "morse-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: morse\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[forgebot.drivers]\nmorse = morse_driver:Morse\nbroken = absent:X\nodd = os:sep\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert drivers.load("morse").__name__ == "Morse"
    for name, words in (("broken", "No module named 'absent'"), ("odd", "is not a Driver")):
        with pytest.raises(LookupError, match=words):
            drivers.load(name)


def test_heavy_libraries_load_only_for_the_protocols_that_need_them():
    code = """
import sys
from forgebot_agents.drivers import load
for protocol in ("command", "claude", "codex", "pi"): load(protocol)
print(*{"acp", "httpx", "pexpect", "pydantic", "pyghostty"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


@pytest.mark.parametrize("agent", BUILT_IN)
async def test_command_replaces_the_program_everywhere(bench, agent):
    bench.profile = replace(BUILT_IN[agent], command=("/x/wrapper", "--flag"))
    started = []

    def confine(command):
        started.append(command)
        raise FileNotFoundError

    bench.confine = confine
    attempt = bench.attempt()
    attempt.send("go")
    await attempt.end()
    for command in (*started, attempt.driver.interactive(), bench.profile.login_command()):
        assert list(command[:2]) == ["/x/wrapper", "--flag"]
        assert agent not in command
    assert replace(bench.profile, login=("mine",)).login_command() == ("mine",)


def test_no_driver_brings_pydantic_into_the_runner(installed):
    """With its models it would double the memory of every run."""
    modules = ["runner.session", "drivers.acp.opencode", "drivers.acp.gemini"]
    modules += [f"drivers.{protocol}" for protocol in PROTOCOLS]
    imports = "".join(f"import forgebot_agents.{module}\n" for module in modules)
    script = f"{imports}import sys; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([installed.python, "-I", "-c", script]).returncode == 0
