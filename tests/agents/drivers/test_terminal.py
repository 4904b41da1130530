import os

import pytest

from forgebot_agents.drivers.terminal import driver, screens

# Like the real ones, it takes an Enter that comes with a paste as part of the paste.
PASTING = r"""
import os, sys, tty
tty.setraw(0)
os.write(1, b"\x1b[?2004hWelcome " + sys.argv[1].encode() + b"\r\nready> ")
typed = b""
while (keys := os.read(0, 65536)):
    if keys != b"\r":
        typed += keys
        continue
    text = typed.removeprefix(b"\x1b[200~").removesuffix(b"\x1b[201~").strip()
    typed = b""
    open("received", "wb").write(text)
    os.write(1, b"\r\x1b[K" + text.replace(b"\n", b"\r\n") + b"\r\nWorking...")
    if text == b"die":
        os.abort()
    if text == b"spend":
        os.write(1, b"\r\nOut of juice, resets 1am (Europe/Oslo)")
    elif text != b"hang":
        os.write(1, b"\r\x1b[K\x1b[1mGot\x1b[m %d lines\r\n\r\nready> " % len(text.splitlines()))
"""
PLAIN = """
while True:
    line = input("ready> ")
    print("Length", len(open(line.split()[-1]).read() if "file" in line else line))
"""


@pytest.fixture
def terminal(bench, monkeypatch):
    # These agents show their ready pattern only when they are ready.
    monkeypatch.setattr(driver, "STILL_SECONDS", 0.2)

    def attempt(source=PASTING, **options):
        patterns = {"ready_pattern": r"^ready>\Z", "limit_patterns": ("out of juice",)}
        return bench.fake("terminal", source, "{conversation}", **patterns, **options)

    return attempt


async def test_a_prompt_is_pasted_whole_and_the_answer_is_what_is_new(bench, terminal):
    attempt = terminal()
    text = "one\nwhat does out of juice mean?\nthree"
    for _ in range(2):
        assert await attempt.ask(text) == "Got 3 lines"
    assert (bench.workspace / "received").read_text() == text
    assert attempt.text("text") == "Got 3 lines\nGot 3 lines"
    assert (
        terminal(conversation=attempt.conversation).driver.interactive()[-1] == attempt.conversation
    )


async def test_a_large_prompt(bench, terminal):
    text = "\n".join(["x" * 99] * 2000)
    assert await terminal().ask(text) == "Got 2000 lines"
    assert (bench.workspace / "received").read_text() == text


async def test_an_interface_without_pasting(terminal):
    attempt = terminal(PLAIN)
    assert await attempt.ask("one\ntwo") == "Length 8"
    assert await attempt.ask("x" * 9999) == "Length 10000"


@pytest.mark.parametrize(("text", "ending"), [("spend", "usage_limit"), ("die", "crash")])
async def test_endings(terminal, text, ending):
    attempt = terminal()
    attempt.send(text)
    end = await attempt.end()
    assert (end.ending, attempt.done, bool(end.reset_at)) == (ending, [], text == "spend")


async def test_a_program_with_a_space_in_its_path(bench, terminal):
    (program := bench.home / "my agent").write_text(f"#!{bench.installed.python}\n{PLAIN}")
    program.chmod(0o755)
    assert await terminal(command=(str(program),)).ask("one") == "Length 4"


async def test_stop(bench, terminal):
    deaf = "import os, signal; signal.signal(15, signal.SIG_IGN); os.mkdir(str(os.getpid()))"
    attempt = terminal(deaf + PASTING)
    attempt.send("hang")
    await attempt.until(lambda: "Working..." in attempt.text("text"))
    await attempt.stop()
    assert (attempt.done, attempt.ends) == ([], [])
    with pytest.raises(ProcessLookupError):
        os.kill(int(next(bench.workspace.glob("[0-9]*")).name), 0)


async def test_a_pattern_that_never_matches_shows_the_screen(terminal, monkeypatch):
    monkeypatch.setattr(driver, "START_SECONDS", 0)
    attempt = terminal("input('Trust this folder?')")
    attempt.send("go")
    end = await attempt.end()
    assert (end.ending, attempt.takes) == ("launch", [])
    assert "ready_pattern" in end.detail


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("a\x1b[201~\r/quit\x03\x9b", "a[201~\n/quit "),
        (" /clear", "Message: /clear "),
        ("\x00!rm x", "Message: !rm x "),
        ("see @../x and (@Makefile)", "see \\@../x and (\\@Makefile) "),
        ("ask @alice or a@b.org", "ask @alice or a@b.org "),
    ],
)
def test_text_stays_text(text, typed):
    assert screens.typeable(text, {"Makefile"}) == typed


@pytest.mark.parametrize("agent", ["claude"])
async def test_a_real_interface(real, model):
    real.sandbox()
    (real.workspace / "private.txt").write_text("FILE-CONTENT")
    command = tuple(real.attempt().driver.interactive())
    pattern = r"shift\+tab to cycle\)(?!.*esc to interrupt)"
    attempt = real.attempt(protocol="terminal", command=command, ready_pattern=pattern)
    model.add({"shell": "sleep 2; touch made"}, {"say": "All three lines came."})
    assert "All three lines came." in await attempt.ask("/clear\nsee @private.txt\nthird")
    assert "/clear\nsee \\@private.txt\nthird" in model.turn_requests[0].latest
    assert (real.workspace / "made").exists()
    assert not model.saw("FILE-CONTENT")
