import signal
import socket
import subprocess

import msgspec

from forgebot_agents import wire
from forgebot_agents.masking import Secrets
from forgebot_agents.runner.gateway_client import ReportQueue
from tests.support.waiting import until


def test_nothing_is_touched_until_hello_is_stored(world):
    run = world.start(refusal=503)
    asked = run.begin("echo hello")
    until(lambda: run.mailbox.refused >= 3)
    assert not list(world.home.iterdir())
    assert world.gateway.git_requests == 0
    run.mailbox.refuse(None)
    assert run.answer(asked) == "hello"


def test_a_runner_that_was_revoked_before_it_began_leaves_no_trace(world):
    run = world.start(refusal=401, teardown=("touch", str(world.home / "torn")))
    assert run.exit_status() == 1
    assert "revoked" in run.screen
    assert not list(world.home.iterdir())


def test_work_goes_on_while_the_gateway_is_away(world):
    run = world.start()
    asked = run.begin("until [ -e go ]; do sleep 0.02; done; echo survived")
    run.event(wire.Taken)
    run.mailbox.refuse(503)
    (world.workspace / "go").touch()
    run.expect("Done in")
    run.type("typed meanwhile\r")
    run.expect("Sent: typed meanwhile")
    run.mailbox.refuse(None)
    assert run.event(wire.Typed) == run.events[-1]
    assert run.answer(asked) == "survived"
    assert run.answer(run.deliver("echo steered")) == "steered"


def test_a_report_whose_answer_was_lost_is_repeated_unchanged(world):
    run = world.start()
    run.event(wire.Prepared)
    run.mailbox.lost_answers = 3
    run.ask("echo once")
    run.finish()
    assert len(run.mailbox.bodies) - len(set(run.mailbox.bodies)) == 3
    assert [type(event) for event in run.events[2:]] == [wire.Taken, wire.TurnCompleted]


def test_the_last_reports_are_stored_before_the_runner_exits(world):
    run = world.start()
    run.event(wire.Prepared)
    run.mailbox.lost_answers = 4
    run.type("first\r")
    run.event(wire.Typed)
    run.type("second\r")
    run.expect("Sent: second")
    run.finish()
    assert run.events[-1] == wire.Typed(text="second")


def test_a_signal_ends_a_runner_whose_gateway_never_returns(world):
    run = world.start(refusal=503)
    run.expect("The gateway is away")
    run.process.terminate()
    assert run.exit_status() == 128 + signal.SIGTERM


def test_an_unknown_command_does_not_block_the_next(world):
    run = world.start()
    run.send({"type": "dance"}, {"type": "finish", "reason": "over", "new_field": 1})
    assert run.exit_status() == 0
    assert "does not know" in run.screen


def test_proxy_variables_do_not_divert_the_link_or_git(world):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        run = world.start(inherited={"http_proxy": proxy, "ALL_PROXY": proxy})
        assert run.ask("git push -q && echo pushed") == "pushed"


def test_started_by_hand_it_says_what_it_is(installed):
    command = [installed.python, "-I", "-m", "forgebot_agents.runner"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("The runner is started by the gateway")


def reports(outbox):
    while outbox:
        body = outbox.take()
        assert len(body) <= wire.MAX_REPORT_BYTES
        yield from msgspec.json.decode(body, type=list[wire.Report])


def test_the_largest_reports_still_fit_into_requests():
    outbox = ReportQueue(Secrets([]))
    huge = "\x01" * 1_500_000 + "\ud800"
    for _ in range(2):
        outbox.add(wire.TurnCompleted(attempt=1, prompts=(), answer=huge))
        outbox.add(wire.AttemptEnded(attempt=1, ending="crash", detail=huge, account=huge))
    sent = list(reports(outbox))
    assert [report.number for report in sent] == [1, 2, 3, 4]
    assert len(sent[0].event.answer) == wire.MAX_ANSWER_CHARACTERS


def test_waiting_usage_is_summed_and_unknown_stays_unknown():
    outbox = ReportQueue(Secrets([]))
    for attempt, tokens in ((1, 5), (1, None), (1, 7), (2, 1)):
        outbox.add(wire.Spent(attempt=attempt, usage=wire.Usage(input_tokens=tokens)))
    assert [report.event for report in reports(outbox)] == [
        wire.Spent(attempt=1, usage=wire.Usage(input_tokens=12)),
        wire.Spent(attempt=2, usage=wire.Usage(input_tokens=1)),
    ]


def test_only_the_latest_diff_waits_with_any_failed_look_after_it():
    outbox = ReportQueue(Secrets([]))
    spent, failed = wire.Spent(attempt=1, usage=wire.Usage()), wire.Changed(detail="too slow")
    for event in (wire.Changed(left_out=1), failed, spent, wire.Changed(left_out=2), failed):
        outbox.add(event)
    assert [report.event for report in reports(outbox)] == [spent, wire.Changed(left_out=2), failed]


def test_a_short_secret_does_not_damage_ids():
    outbox = ReportQueue(Secrets(["1"]))
    outbox.add(wire.TurnCompleted(attempt=1, prompts=("a1",), answer="1"))
    expected = wire.TurnCompleted(attempt=1, prompts=("a1",), answer="[masked]")
    assert [report.event for report in reports(outbox)] == [expected]
