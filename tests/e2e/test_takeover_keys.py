"""Broken pastes and Ctrl-Z in a run's terminal, through the real `aaau`."""

import os
import signal

import pexpect

from tests.aaau.desk import children_of
from tests.support.suspending import INTERFACE, WRAPPED


def test_a_takeover_survives_a_dead_clients_paste_and_every_kind_of_stop(bot):
    bot.script("await never")
    program = bot.shared / "interface.py"
    program.write_text(INTERFACE)
    bot.config["agents"]["script"]["interactive"] = [*WRAPPED, "python3", str(program)]
    bot.start()
    issue = bot.ask()
    bot.reached("never")
    with bot.terminal(bot.aaau("-n", bot.ref(issue))) as first:
        first.expect("Type to steer")
        first.send("\x1b[200~half a paste")
        first.expect("Ctrl-C discards it")
        os.kill(*children_of(first.pid), signal.SIGKILL)
        first.expect(pexpect.EOF)

    with bot.terminal(bot.aaau("-n", bot.ref(issue))) as terminal:
        terminal.expect("Type to steer")
        terminal.send("/takeover\r")
        terminal.expect("READY")
        for key in "zsioSb":
            terminal.send(key)
            terminal.expect(f"woke-{key}")
        terminal.send("q")
        terminal.expect("What now?")
        terminal.send("s\r")
        terminal.expect("You have the controls: a shell")
        terminal.send("sh -c 'echo job-$((1 + 1)); read x; echo got-$x'\n")
        terminal.expect("job-2")
        terminal.send("\x1a")
        terminal.expect("Stopped")
        terminal.send("sleep 5; echo still-$(jobs -sp | wc -l); fg\nit\n")
        terminal.expect("still-1")
        terminal.expect("got-it")
        terminal.send("exit\n")
        terminal.expect("What now?")
        terminal.send("f\r")
        terminal.expect(pexpect.EOF)
    bot.status(issue, "Cancelled.*Finished by")
