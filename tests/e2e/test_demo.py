"""`forgebot demo` at a terminal. tests/install/ runs it with its downloads."""

import os
import signal

import httpx
import pexpect
import pytest

from forgebot.errors import ForgebotError
from forgebot.ops.demo import narration, programs, sample, services, stand_in
from forgebot.services.findings import answers
from tests.soak import processes
from tests.support import agent_clis
from tests.support.forge_site import fresh
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import PATIENCE, until

FIX = "echo >>prices.py && git commit -qam Fix && git push -q && echo | forgebot-agent pr --title F"
FIX_AND_REVIEW = [{"shell": FIX}, {"say": '{"findings": []}', "when": stand_in.REVIEW}]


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


def test_it_shows_a_fix_and_a_review_and_stays_up_for_what_it_suggests(demo):
    with demo() as terminal:
        terminal.expect(r"stand-in script(?s:.*)gets a review: (\S+)/demo/shop/pulls/2")
        url = terminal.match[1]
        assert "Installing" not in terminal.before
        terminal.expect(r"On prices.py, line 2:\s+F1: The price is not rounded")
        terminal.expect(r"Sign in as (\w+) with the password (\w+)\s")
        sign_in = terminal.match.groups()
        terminal.expect(r"A terminal +(.+?)\r")
        attach = terminal.match[1]
        terminal.expect("Ctrl-C ends")
        with httpx.Client(base_url=f"{url}/api/v1/repos/demo/shop", auth=sign_in) as http:

            def ask(text, path, awaited):
                http.post("/issues/2/comments", json={"body": text}).raise_for_status()
                until(lambda: awaited in http.get(f"/raw/{path}?ref=forgebot/1").text, pause=0.5)

            ask("@bot /apply F1", "prices.py", "round(")
            ask("@bot my own words", "REQUESTS.md", "my own words")
            until(lambda: http.get("/issues/2/comments").text.count("**Done**") == 2, pause=0.5)
        with pexpect.spawn(attach, timeout=PATIENCE, encoding="utf-8") as session:
            session.expect("demo/shop#1")
        terminal.sendintr()
        assert exit_status(terminal) == 0


@pytest.mark.parametrize(("steps", "status"), [(FIX_AND_REVIEW, 0), ([{"say": "No."}], 1)])
def test_a_real_agent_runs_after_a_warning_and_only_a_pull_request_passes(
    demo, offline, steps, status
):
    with ScriptedModel(steps) as model:
        env = agent_clis.configure("claude", None, model.url)["env"]
        with demo("--once", "--agent", "claude", **env) as terminal:
            terminal.expect(r"approval prompts off(?s:.*)Go on\?")
            terminal.sendline("y")
            terminal.expect("Done.*?with `claude`")
            terminal.expect("No findings" if status == 0 else "without a pull request")
            assert exit_status(terminal) == status
        assert model.saw("fix the failing test")


@pytest.fixture
def shop(tmp_path, monkeypatch):
    for path, text in sample.FILES.items():
        (tmp_path / path).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("@bot run the tests", "The tests fail."),
        ("@bot what does this shop sell?", "It takes a real agent"),
        ("On prices.py, line 2:\nwhy does that matter", "/apply"),
    ],
    ids=["tests", "question", "reply"],
)
def test_the_stand_in_changes_nothing_unless_it_is_given_a_task(shop, message, said):
    assert said in stand_in.answer(message)
    assert {path.name: path.read_text() for path in shop.iterdir()} == sample.FILES


def test_the_stand_in_reports_its_finding_only_while_the_change_has_the_fault(shop):
    faulty = sample.FILES["prices.py"].replace(stand_in.BUG, stand_in.FIX)
    (shop / "prices.py").write_text(faulty)
    (finding,) = answers.read(stand_in.review(faulty)).findings
    assert answers.read(stand_in.review("the diff of another file")).findings == []
    (shop / "prices.py").write_text(faulty.replace(finding.quote[0], finding.suggestion))
    after = answers.read(stand_in.review(faulty))
    assert after.findings == []
    assert "The tests pass." in after.summary


def test_following_ends_when_a_request_starts_no_run(gitea, capsys):
    person = gitea.create_user(fresh("bot"))
    repo = gitea.create_repo(person, "shop")
    gitea.create_issue(person, repo, "A task")
    gitea.comment(person, repo, 1, "**Nothing** was reviewed.\x1b\n\n<!-- hidden -->")
    narration.follow(gitea, repo, 1, person.login, lambda: pytest.fail("it waits on"))
    assert capsys.readouterr().out.split() == [f"{person.login}:", "Nothing", "was", "reviewed."]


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
