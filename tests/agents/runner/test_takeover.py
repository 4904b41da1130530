import pytest

from forgebot_agents import wire
from forgebot_agents.profiles import Profile
from tests.agents.runner.rig import AGENTS, BRANCH, processes_with, unique_seconds
from tests.support.waiting import until

QUESTION = "What now?"


def open_shell(world, **launch):
    run = world.start(**launch)
    run.send(wire.OpenShell(agent="sh", conversation=None))
    await_shell(run)
    return run


def await_shell(run):
    run.expect("You have the controls")
    run.type("echo ready $((6 * 7))\r")
    run.expect("ready 42")


def leave(run, choice):
    run.type("exit\r")
    run.expect(QUESTION)
    run.type(f"{choice}\r")


def test_typed_lines_and_pastes_arrive_whole_beside_a_talkative_agent(world):
    run = world.start()
    run.begin("while echo chatter; do sleep 0.01; done")
    run.expect("  chatter")
    long = "größer 漢字 " * 2000 + "end"
    run.type(f"{long}\r\x1b[200~first\r/takeover\r\x1b[201~thirx\x7fd\r\r/usr/bin/x fails\r")
    run.event(wire.Typed, 3)
    typed = [event.text for event in run.all(wire.Typed)]
    assert typed == [long, "first\n/takeover\nthird", "/usr/bin/x fails"]


def test_control_keys_and_commands_neither_end_the_run_nor_reach_the_agent(world):
    run = world.start()
    asked = run.begin("until [ -e go ]; do sleep 0.02; done; echo unharmed")
    run.event(wire.Taken)
    run.type("never mind\x03\x1c\x1a\x04\x13")
    run.expect("Ctrl-C only clears the line")
    for command in ("/help", "/takover"):
        run.type(f"{command}\r")
        run.expect("/takeover  stops the agent")
    (world.workspace / "go").touch()
    assert run.answer(asked) == "unharmed"
    assert not run.all(wire.Typed)


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_person_takes_over_works_and_hands_back(world, sandbox):
    run, agent, left = world.start(sandbox=sandbox), unique_seconds(), unique_seconds()
    run.begin(f"sleep {agent}")
    until(lambda: processes_with(agent))
    run.type("/takeover\r")
    run.event(wire.TakenOver)
    assert not processes_with(agent)
    run.deliver("touch dropped")
    run.begin("touch dropped")
    await_shell(run)
    run.type(f"sleep {left}\r")
    until(lambda: processes_with(left))
    run.type("\x03")
    until(lambda: not processes_with(left))
    run.type(f"setsid sleep {left} & git commit -q --allow-empty -m Mine; git push -q\r")
    leave(run, "what")
    run.expect(QUESTION)
    run.type("h\r")
    run.event(wire.HandedBack)
    assert run.events[-2:] == [wire.TakenOver(), wire.HandedBack(choice="continue")]
    assert not processes_with(left)
    assert world.origin.git("log", "-1", "--format=%s", BRANCH) == "Mine"
    assert run.ask("ls") == "README\ncode.txt"


def test_the_agents_own_interface_opens_on_its_conversation_in_the_sandbox(world):
    screen = ("sh", "-c", 'echo "on $0 beside $(ls ..)"; read line', "{conversation}")
    agents = {"tui": Profile(protocol="command", command=("cat",), interactive=screen)}
    (world.data / "workspaces/other").mkdir(parents=True)
    run = world.start(agents=agents)
    run.send(wire.OpenShell(agent="tui", conversation="c-1"))
    for then in ("r", "s"):
        run.expect("on c-1 beside thread-7\r\n")
        leave(run, then)
    await_shell(run)
    leave(run, "f")
    run.event(wire.HandedBack)
    assert run.events[2:] == [wire.HandedBack(choice="finish")]


def test_a_lost_conversation_does_not_lock_a_person_out_of_the_interface(world):
    screen = ("sh", "-c", 'echo "on ${1-a new one}"; [ $# = 0 ]', "sh", "{conversation}")
    run = world.start(agents={"tui": Profile(protocol="command", command=(), interactive=screen)})
    run.send(wire.OpenShell(agent="tui", conversation="lost"))
    run.expect("on lost")
    run.expect("n  open the agent on a new conversation")
    run.type("n\r")
    run.expect("on a new one")
    run.expect(QUESTION)
    run.type("n\r")
    run.expect(QUESTION)
    run.type("f\r")
    run.event(wire.HandedBack)
    assert run.screen.count("on a new one") == run.screen.count("n  open the agent") == 1


def test_an_interface_that_is_missing_gives_way_to_a_shell(world):
    broken = Profile(protocol="command", command=("cat",), interactive=("no-such-tui",))
    assert "no-such-tui" in open_shell(world, agents={**AGENTS, "sh": broken}).screen


def test_the_inner_terminal_follows_the_windows_size(world):
    run = open_shell(world)
    run.type("stty size; until stty size | grep '^40 '; do sleep 0.02; done\r")
    run.expect("24 100")
    run.resize(40, 132)
    run.expect("40 132")


def test_secrets_are_masked_but_keys_still_echo(world):
    run = open_shell(world, env={"S": "Zq8xW-secret-Zq8xW"}, secrets=("Zq8xW-secret-Zq8xW",))
    run.type("echo $S | head -c 9; sleep 0.2; echo $S | tail -c +10\r")
    run.expect("[masked]\r\n")
    run.type(": Z")
    run.expect(": Z")
    assert "Zq8x" not in run.screen


@pytest.mark.parametrize("order", ["start", "shell"])
def test_a_takeover_during_setup_opens_the_agent_that_was_to_start(world, order):
    screen = ("sh", "-c", 'echo "on $0"; read line', "{conversation}")
    agents = {"tui": Profile(protocol="command", command=("touch", "ran"), interactive=screen)}
    run = world.start(agents=agents, setup=("sh", "-c", "until [ -e go ]; do sleep 0.02; done"))
    run.expect("Running setup")
    run.type("/takeover\r")
    run.expect("Taking over")
    (world.workspace / "go").touch()
    run.event(wire.Prepared)
    if order == "start":
        run.begin("go", agent="tui", conversation="c-1")
    else:
        run.send(wire.OpenShell(agent="tui", conversation="c-1"))
    run.expect("on c-1")
    leave(run, "h")
    run.event(wire.HandedBack)
    told = [wire.TakenOver()] if order == "start" else []
    assert run.events[3:] == [*told, wire.HandedBack(choice="continue")]
    assert not (world.workspace / "ran").exists()


def test_an_idle_session_is_abandoned(world):
    run = world.start(abandon_seconds=0.3)
    run.send(wire.OpenShell(agent="sh", conversation=None))
    assert run.event(wire.HandedBack).choice == "abandoned"
    run.finish()


def test_finish_ends_a_takeover_and_resets_the_terminal(world):
    run, seconds = open_shell(world), unique_seconds()
    run.type(f"printf '\\033[?1049h\\033[?1000h'; trap '' HUP; sleep {seconds}\r")
    run.expect("\x1b[?1000h")
    run.finish()
    run.expect("\x1b[?1000l")
    assert not processes_with(seconds)
    assert not run.all(wire.HandedBack)
