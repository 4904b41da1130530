"""`forgebot demo` at a terminal. tests/install/ runs it with its downloads."""

import os
import re
import signal

import httpx
import pexpect
import pytest

from forgebot.errors import ForgebotError
from forgebot.ops.demo import programs, services
from tests.soak import processes
from tests.support import agent_clis
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import PATIENCE, until

FIX = "git commit -q --allow-empty -m Fix && git push -q && echo | forgebot-agent pr --title Fix"


@pytest.fixture
def demo(installed, public_tmp):
    cache, home, scratch = (public_tmp / name for name in ("cache", "home", "tmp"))
    for folder in (cache, home, scratch):
        folder.mkdir()
    (cache / "bin").mkdir()
    (cache / "bin/gitea").symlink_to(installed.forge)
    (cache / "bin/bwrap").symlink_to(installed.tools / "bwrap")
    (cache / ".installed").write_text(f"{programs.GITEA} {programs.BUBBLEWRAP}")

    def start(*arguments, **env):
        env = installed.env(HOME=str(home), TMPDIR=str(scratch), **env)
        arguments = ["demo", "--cache", str(cache), *arguments]
        program = str(installed.bin / "forgebot")
        return pexpect.spawn(program, arguments, env=env, timeout=2 * PATIENCE, encoding="utf-8")

    yield start
    assert list(scratch.iterdir()) == []
    assert not (home / ".local/share/forgebot").exists()
    assert processes.with_home(home) == {}


def exit_status(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()


def test_it_stays_up_for_the_users_own_mentions_until_ctrl_c(demo):
    with demo() as terminal:
        terminal.expect(r"stand-in script(?s:.*)Pull request: \S+/demo/shop/pulls/2")
        terminal.expect(r"Sign in at (\S+)/user/login as (\w+) / (\w+)\s")
        url, *sign_in = terminal.match.groups()
        terminal.expect("Ctrl-C ends")
        with httpx.Client(base_url=f"{url}/api/v1/repos/demo/shop", auth=tuple(sign_in)) as http:
            http.post("/issues/2/comments", json={"body": "@bot my own words"}).raise_for_status()
            until(lambda: re.search("wrote yours", http.get("/issues/2/comments").text), pause=0.5)
            assert "my own words" in http.get("/raw/REQUESTS.md?ref=forgebot/1").text
        terminal.sendintr()
        assert exit_status(terminal) == 0


@pytest.mark.parametrize(("steps", "status"), [([{"shell": FIX}], 0), ([{"say": "No."}], 1)])
def test_a_real_agent_runs_after_a_warning_and_only_a_pull_request_passes(
    demo, offline, steps, status
):
    with ScriptedModel(steps) as model:
        env = agent_clis.configure("claude", None, model.url)["env"]
        with demo("--once", "--agent", "claude", **env) as terminal:
            terminal.expect(r"approval prompts off(?s:.*)Go on\?")
            terminal.sendline("y")
            terminal.expect("Done.*with `claude`")
            assert exit_status(terminal) == status
        assert model.saw("fix the failing test")


def test_a_service_that_dies_is_named_and_not_waited_for(installed, public_tmp):
    with services.bridge(services.Layout(public_tmp), installed.path, public_tmp) as check:
        check()
        for pid in processes.with_home(public_tmp):
            os.kill(pid, signal.SIGKILL)
        with pytest.raises(ForgebotError, match="the bridge has ended"):
            until(check)


def test_a_failed_download_is_one_line_and_is_tried_again(tmp_path, monkeypatch):
    async def unreachable(*_, **__):
        raise Exception("no route")

    monkeypatch.setattr("rattler.solve", unreachable)
    for _ in range(2):
        with pytest.raises(ForgebotError, match="from conda-forge failed: no route"):
            programs.install([programs.GITEA], tmp_path)
