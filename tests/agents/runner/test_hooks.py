from forgebot_agents import wire
from tests.agents.runner.rig import processes_with, unique_seconds
from tests.support.waiting import until


def sh(script):
    return ("sh", "-c", script)


def test_setup_and_teardown_surround_the_agent(world):
    run = world.start(setup=sh("echo setup >>log"), teardown=sh("echo teardown >>log; exit 3"))
    run.ask("echo agent >>log")
    run.finish()
    assert (world.workspace / "log").read_text().split() == ["setup", "agent", "teardown"]
    assert "exited with 3" in run.screen


def test_a_failed_setup_is_reported_with_its_last_words_and_torn_down(world):
    run = world.start(setup=sh("seq 9999; echo No such rule >&2; exit 2"), teardown=("touch", "x"))
    run.begin("touch ran")
    assert run.exit_status() == 1
    _, _, failed = run.events
    assert failed.step == "setup"
    assert "exited with 2" in failed.detail
    assert failed.detail.endswith("9999\nNo such rule")
    assert (world.workspace / "x").exists()
    assert not (world.workspace / "ran").exists()


def test_a_missing_setup_program_is_named(world):
    failed = world.start(setup=("./no-such-script",)).event(wire.PreparationFailed)
    assert (failed.step, failed.detail) == (
        "setup",
        "The setup program `./no-such-script` was not found.",
    )


def test_arguments_reach_setup_as_they_are(world):
    words = ("$HOME", "it's", "a\nb", "; exit 1", "")
    world.start(setup=(*sh('printf "%s|" "$@" >words'), "sh", *words)).event(wire.Prepared)
    assert (world.workspace / "words").read_text() == "".join(f"{word}|" for word in words)


def test_a_server_from_setup_outlives_attempts_and_teardown_can_stop_it(world):
    for sandbox in (True, False):
        seconds = unique_seconds()
        run = world.start(
            sandbox=sandbox,
            setup=sh(f"sleep {seconds} & echo $! >$TMPDIR/pid"),
            teardown=sh("kill $(cat $TMPDIR/pid) && echo server $((1 + 1)) stopped"),
        )
        run.begin("exit 1")
        run.event(wire.AttemptEnded)
        assert processes_with(seconds)
        run.finish()
        assert "server 2 stopped" in run.screen
        assert not processes_with(seconds)


def test_finish_cuts_a_slow_setup_short(world):
    seconds = unique_seconds()
    run = world.start(setup=sh(f"sleep {seconds}"), teardown=("touch", "torn"))
    until(lambda: processes_with(seconds))
    run.finish()
    assert run.events == [wire.Hello(surveys=True), wire.SettingUp(), wire.TearingDown()]
    assert not processes_with(seconds)
    assert (world.workspace / "torn").exists()
