"""A person at the controls of a run, through the real `aaau`."""

import pexpect

from tests.e2e.test_fallback import WAIT
from tests.support.waiting import until


def submit(terminal, text):
    """As a paste, and Enter only once it shows: a TUI takes a quick Enter for part of the paste."""
    terminal.send(f"\x1b[200~{text}\x1b[201~")
    terminal.expect_exact(text)
    terminal.send("\r")


def test_steer_take_over_in_claudes_own_interface_and_hand_back(separated, offline):
    bot = separated
    model = bot.real_agent(
        "claude",
        [
            {"shell": WAIT.format("steer")},
            {"when": "KIWI", "shell": "echo Pineapple; " + WAIT.format("never")},
            {"when": "mango", "say": "Papaya"},
            {"when": "LATER", "history": "Papaya", "say": "I know what you said."},
        ],
    )
    bot.start()
    issue = bot.ask("the TASK")
    bot.reached("steer")
    person = bot.person.name
    with bot.terminal(bot.aaau("-n", bot.ref(issue))) as terminal:
        terminal.expect("Type to steer")
        terminal.send("use KIWI\r")
        terminal.expect(f"Message from {person}")
        bot.release("steer")
        bot.reached("never")
        bot.status(issue, f"Steered by `{person}`")

        terminal.send("/takeover\r")
        terminal.expect("You have the controls: claude")
        terminal.expect("KIWI")
        bot.status(issue, f"`{person}` has the controls")
        later = bot.say(issue, "a LATER message")
        until(lambda: bot.site.reactions(later, bot.bot))
        terminal.send("\x1a")
        terminal.expect("suspended")
        terminal.expect_exact("\x1b[?2004h")  # It has set the terminal up again.
        submit(terminal, "mango")
        terminal.expect("Papaya")
        assert not model.saw("LATER")
        submit(terminal, "/exit")
        terminal.expect("What now?")
        terminal.send("h\r")
        terminal.expect(pexpect.EOF)

    assert bot.done(issue) == "I know what you said."
    last = model.turn_requests[-1]
    assert [last.history.count(text) for text in ("the TASK", "use KIWI", "a LATER")] == [1, 1, 1]
    assert f"Taken over by `{person}`" in bot.statuses(issue)[0]


def test_shell_opens_a_failed_threads_workspace_with_working_git(bot):
    bot.script("echo half > work; exit 1")
    bot.start()
    issue = bot.ask()
    bot.status(issue, "Failed")
    bot.tell(issue, "/shell")
    bot.status(issue, "has the controls.*aaau -n", 2)
    with bot.terminal(bot.aaau("-n", f"{bot.project.name}#{issue.number}")) as terminal:
        terminal.expect("You have the controls")
        terminal.send("git add work && git commit -qm Rescued && git push -q; exit\r")
        terminal.expect("What now?")
        terminal.send("f\r")
        terminal.expect(pexpect.EOF)
    bot.status(issue, "Done.*Finished by", 2)
    assert bot.git("show", f"forgebot/{issue.number}:work") == "half"


def test_an_abandoned_shell_ends_and_a_killed_session_stays_dead(bot):
    bot.runs["abandon_minutes"] = 0.01
    bot.script("await never")
    bot.start()
    issue = bot.ask("/shell")
    bot.status(issue, "Done")
    bot.tell(issue, "go")
    bot.reached("never")
    with bot.terminal(bot.aaau("kill", bot.ref(issue))) as terminal:
        terminal.expect(pexpect.EOF)
    bot.status(issue, "Cancelled.*killed by", 2)
