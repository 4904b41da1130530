import os
import signal

import pytest

from forgebot_agents.drivers.answers import GAP
from forgebot_agents.profiles import Profile
from forgebot_agents.wire import MAX_ANSWER_CHARACTERS

LARGE = "é" * 100_000


@pytest.fixture
def shell(bench):
    def attempt(script, *arguments, **options):
        bench.profile = Profile(protocol="command", command=("sh", "-c", script, "sh", *arguments))
        return bench.attempt(**options)

    return attempt


async def test_the_prompt_goes_in_and_the_answer_comes_out(bench, shell):
    attempt = shell("pwd; echo; cat; echo aside >&2")
    assert await attempt.ask("$(touch no) {model}") == f"{bench.workspace}\n\n$(touch no) {{model}}"
    assert attempt.text("notice") == "aside"
    assert (attempt.conversation, attempt.usages) == (None, [])


@pytest.mark.parametrize(
    ("script", "arguments", "answer"),
    [
        ("cat", [], LARGE),
        ("echo unread", [], "unread"),
        ('cat - "${1#*=}"; rm "${1#*=}"', ["--file={prompt_file}"], LARGE),
    ],
    ids=["read", "unread", "file"],
)
async def test_a_large_prompt(bench, shell, script, arguments, answer):
    attempt = shell(script, *arguments)
    assert await attempt.ask(LARGE) == answer
    await attempt.stop()
    assert not attempt.ends
    assert not list(bench.scratch.iterdir())


@pytest.mark.parametrize(("model", "answer"), [("big", "--model=big x"), (None, "x")])
async def test_the_model(shell, model, answer):
    assert await shell('echo "$@"', "--model={model}", "x", model=model).ask("") == answer


async def test_output_is_live_and_waiting_prompts_make_one_turn(bench, shell):
    attempt = shell("cat; echo; until [ -e go ]; do sleep 0.02; done")
    first = attempt.send("one")
    await attempt.until(lambda: attempt.text("text") == "one")
    later = [attempt.send("two"), attempt.send("three")]
    attempt.send("two", later[0])
    assert attempt.takes == [first]
    (bench.workspace / "go").touch()
    await attempt.answer(later[0])
    assert attempt.turns == [([first], "one"), (later, "two\n\nthree")]


@pytest.mark.parametrize("sandboxed", [False, True])
@pytest.mark.parametrize(
    ("script", "ending", "words"),
    [
        ("echo busy >&2; exit 75", "unavailable", "busy"),
        ("echo usage limit reached | tee /dev/stderr; exit 1", "failure", "status 1:\nusage limit"),
        ("echo the well is dry; exit 3", "failure", "the well is dry"),
        ("echo the well is dry >&2; exit 3", "usage_limit", "the well is dry"),
        ("echo last words >&2; kill -KILL $$", "crash", "signal 9 (Killed):\nlast words"),
    ],
)
async def test_exits(bench, shell, sandboxed, script, ending, words):
    if sandboxed:
        bench.sandbox()
    attempt = shell(script, limit_patterns=("well is dry",))
    attempt.send("go")
    end = await attempt.end()
    assert (end.ending, attempt.done) == (ending, [])
    assert words in end.detail


async def test_unavailable_may_say_until_when(shell):
    attempt = shell("echo try again in 10 minutes >&2; exit 75")
    attempt.send("go")
    assert (await attempt.end()).reset_at


@pytest.mark.parametrize("sandboxed", [False, True])
async def test_a_script_whose_interpreter_is_missing(bench, sandboxed):
    if sandboxed:
        bench.sandbox()
    (script := bench.home / "agent").write_text("#!/no/such/shell\n")
    script.chmod(0o755)
    bench.profile = Profile(protocol="command", command=(str(script),))
    attempt = bench.attempt()
    attempt.send("go")
    assert (await attempt.end()).ending == "launch"


async def test_a_child_that_holds_the_pipes_does_not_hold_the_turn(shell):
    script = "setsid sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do :; done; cat pid"
    os.kill(int(await shell(script).ask("go")), signal.SIGKILL)


async def test_a_flood_keeps_both_ends_and_says_what_is_lost(shell):
    attempt = shell("echo Intro; seq 3000000; seq 3000000 >&2; echo Conclusion")
    answer = await attempt.ask("go")
    note, kept = answer.split("\n\n", 1)
    head, tail = kept.split(GAP)
    whole = "\n".join(["Intro", *map(str, range(1, 3000001)), "Conclusion\n"])
    assert whole.startswith(head)
    assert head.endswith("\n")
    assert whole.endswith(tail + "\n")
    lost = len(whole) - len(head) - len(tail) - 1
    assert f"had {len(whole):,} characters. {lost:,} from its middle were not kept" in note
    assert 0.98 * MAX_ANSWER_CHARACTERS < len(answer) <= MAX_ANSWER_CHARACTERS
    assert "some is not shown" in attempt.text("notice")


async def test_a_line_that_is_skipped_is_named_in_the_answer(shell):
    answer = await shell("echo a; head -c 17000000 /dev/zero; echo; echo b").ask("go")
    assert answer == "a\n*[A line of more than 16 MiB was not kept.]*\nb"


async def test_tools_on_a_terminal_do_not_wait_for_a_person(shell, bench):
    (bench.workspace / "tools.sh").write_text("""
git config user.name A; git config user.email a@example.org
git config core.editor 'sleep 600;:'; git config core.pager 'sleep 600'
git commit -q --allow-empty -m First && git commit -q --allow-empty --amend && git log --format=%s
echo url=http://127.0.0.1/ | git credential fill || echo no-password
ssh-keygen -q -t ed25519 -N passphrase -f key; ssh-keygen -y -f key || echo no-passphrase
""")
    on_a_terminal = "import pty; pty.spawn(['sh', 'tools.sh'], stdin_read=lambda _: b'')"
    answer = await shell(f'python -c "{on_a_terminal}"').ask("go")
    assert all(word in answer for word in ("First", "no-password", "no-passphrase")), answer


@pytest.mark.parametrize("trap", ["", "exit 0"])
async def test_stop_ends_the_program_and_completes_nothing(shell, trap):
    attempt = shell(f"trap '{trap}' TERM; echo $$; while :; do sleep 0.05; done")
    attempt.send("go")
    await attempt.until(lambda: attempt.text("text"))
    await attempt.stop()
    assert (attempt.done, attempt.ends) == ([], [])
    with pytest.raises(ProcessLookupError):
        os.kill(int(attempt.text("text")), 0)
