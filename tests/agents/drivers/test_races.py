"""Orders of events that a real agent shows too rarely to wait for, or only with an account."""

import time

import pytest

from forgebot_agents.drivers import texts
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.reporter import Reporter
from forgebot_agents.profiles import BUILT_IN
from forgebot_agents.wire import Prompt


class Peer:
    """Plays the agent to a client, with no process."""

    def __init__(self, bench, agent):
        bench.profile = BUILT_IN[agent]
        self.heard, self.written = bench.attempt(), []
        reporter = Reporter(bench.profile, self.heard)
        self.client = self.heard.driver.client_type(
            self.heard.setting, reporter, self.written.append
        )
        self.client.open()

    def prompt(self, name):
        self.client.waiting.append(Prompt(name, name))
        self.client.send_waiting()
        return self.written[-1]

    def say(self, **message):
        self.client.receive(Fields(message))
        if self.client.waiting and not self.client.reporter.closed:
            self.client.send_waiting()


class Codex(Peer):
    def __init__(self, bench):
        super().__init__(bench, "codex")
        for number in (1, 2, 3):
            self.say(id=number, result={"thread": {"id": "t"}})
        self.begin(self.prompt("task"))

    def note(self, method, thread="t", **params):
        self.say(method=method, params={"threadId": thread, **params})

    def begin(self, call):
        assert call["method"] == "turn/start"
        self.say(id=call["id"], result={})
        self.note("turn/started", turn={"id": "turn"})
        self.record(call)

    def record(self, call):
        self.note("item/started", item={"clientId": call["params"]["clientUserMessageId"]})

    def finish(self, status="completed", **more):
        self.note("turn/completed", turn={"id": "turn", "status": status}, **more)


@pytest.mark.parametrize("order", ["refuse end", "end refuse", "accept end", "end accept"])
async def test_codex_a_steer_that_misses_the_turn_is_the_next(bench, order):
    codex = Codex(bench)
    steer = codex.prompt("steer")
    assert steer["method"] == "turn/steer"
    replies = {"refuse": {"error": {"message": "no active turn"}}, "accept": {"result": {}}}
    for event in order.split():
        codex.finish() if event == "end" else codex.say(id=steer["id"], **replies[event])
    (again,) = codex.written[codex.written.index(steer) + 1 :]
    assert again["params"]["input"] == steer["params"]["input"]
    codex.begin(again)
    codex.finish()
    assert [prompts for prompts, _ in codex.heard.turns] == [["task"], ["steer"]]


@pytest.mark.parametrize("status", ["completed", "failed", "interrupted"])
async def test_codex_a_steer_that_is_recorded_but_not_read(bench, status):
    codex = Codex(bench)
    steer = codex.prompt("steer")
    codex.say(id=steer["id"], result={})
    codex.record(steer)
    codex.finish(status)
    assert "steer" not in codex.heard.done
    if status == "completed":
        assert codex.written[-1]["params"]["input"][0]["text"] == texts.NUDGE
        codex.begin(codex.written[-1])
        codex.finish()
        assert codex.heard.done == codex.heard.takes == ["task", "steer"]
    else:
        assert (codex.heard.done, codex.heard.ends[0].ending) == ([], "failure")


async def test_codex_a_sub_agent_ends_no_turn_but_its_tokens_count_once(bench):
    codex = Codex(bench)
    codex.finish(thread="child")
    usage = {"total": {"inputTokens": 900}, "last": {"inputTokens": 40}}
    for _ in range(2):
        codex.note("thread/tokenUsage/updated", thread="child", tokenUsage=usage)
    assert (codex.heard.done, codex.heard.total("input_tokens")) == ([], 40)
    assert codex.heard.total("output_tokens") is None


async def test_pi_a_steer_left_in_the_queue_is_the_next_turn(bench):
    pi = Peer(bench, "pi")
    pi.prompt("task")
    pi.say(type="agent_start")
    pi.say(type="message_end", message={"role": "user", "content": "task"})
    pi.say(type="message_end", message={"role": "assistant", "content": "Done."})
    steer = pi.prompt("steer")
    response = {"type": "response", "id": steer["id"], "success": True}
    pi.say(**response, command="prompt", data={"disposition": "queued"})
    pi.say(type="agent_settled")
    assert pi.written[-1]["type"] == "clear_queue"
    pi.say(**response, command="clear_queue", data={"steering": ["steer"]})
    assert (pi.written[-1]["type"], pi.written[-1]["message"]) == ("prompt", "steer")
    assert pi.heard.turns == [(["task"], "Done.")]


async def test_claude_a_turn_that_nobody_asked_for_completes_no_prompt(bench):
    claude = Peer(bench, "claude")
    key = claude.prompt("task")["uuid"]
    claude.say(type="command_lifecycle", command_uuid=key, state="queued")
    claude.say(type="result", subtype="success", result="", origin={"kind": "task-notification"})
    assert (claude.heard.turns, claude.heard.ends) == ([], [])


async def test_claude_a_limit_that_is_called_a_success(bench):
    claude = Peer(bench, "claude")
    key = claude.prompt("task")["uuid"]
    text = "You've hit your limit · resets 1am (Europe/Oslo)"
    claude.say(
        type="result", subtype="success", is_error=True, result=text, user_message_uuids=[key]
    )
    (end,) = claude.heard.ends
    assert (end.ending, end.detail, claude.heard.done) == ("usage_limit", text, [])
    assert end.reset_at % 86400 in (0, 23 * 3600)


async def test_claude_a_version_that_tracks_no_messages_is_named(bench):
    claude = Peer(bench, "claude")
    claude.prompt("task")
    claude.say(type="result", subtype="success", result="Done.")
    assert "too old" in claude.heard.ends[0].detail


def claude_fails(claude, code, text, **more):
    claude.say(type="assistant", error=code)
    claude.say(type="result", subtype="success", is_error=True, result=text, **more)
    return claude.heard.ends[0]


@pytest.mark.parametrize(
    ("code", "text", "ending"),
    [
        ("oauth_org_not_allowed", "Claude Code can't use your Claude subscription", "login"),
        ("account_on_hold", "See your usage limit settings.", "login"),
        ("verification_required", "API Error: Verify your identity.", "login"),
        ("unknown", "API Error: 400 This organization has been disabled.", "login"),
        ("server_error", "The proxy says: unauthorized upstream", "overload"),
        (
            "rate_limit",
            "Server is temporarily limiting requests (not your usage limit)",
            "rate_limit",
        ),
        ("rate_limit", "You've hit your weekly limit", "usage_limit"),
        (
            "authentication_failed",
            "Failed to refresh OAuth token: another Claude Code process is refreshing it or exited "
            "mid-refresh. This is usually transient; retry in a minute, and if it persists close "
            "other Claude Code processes or sign in again",
            "unavailable",
        ),
    ],
)
async def test_claude_an_errors_code_and_its_words(bench, code, text, ending):
    assert claude_fails(Peer(bench, "claude"), code, text).ending == ending


@pytest.mark.parametrize(
    ("code", "on_overage", "ending"),
    [
        ("overloaded", True, "overload"),
        ("overloaded", False, "overload"),
        ("rate_limit", True, "rate_limit"),
        ("rate_limit", False, "usage_limit"),
    ],
)
async def test_claude_only_a_usage_limit_waits_for_the_plan(bench, code, on_overage, ending):
    claude, reset = Peer(bench, "claude"), time.time() + 5 * 86400
    info = {"status": "rejected", "resetsAt": reset, "isUsingOverage": on_overage}
    claude.say(type="rate_limit_event", rate_limit_info=info)
    for attempt in range(1, 5):
        claude.say(type="system", subtype="api_retry", attempt=attempt, max_retries=10, error=code)
    (end,) = claude.heard.ends
    assert (end.ending, end.reset_at) == (ending, reset if ending == "usage_limit" else None)


@pytest.mark.parametrize(
    ("error", "credits", "waits"),
    [
        ("serverOverloaded", False, False),
        ("serverOverloaded", True, False),
        ("usageLimitExceeded", False, True),
    ],
)
async def test_codex_only_a_usage_limit_waits_for_the_plan(bench, error, credits, waits):
    codex, reset = Codex(bench), time.time() + 5 * 86400
    plan = {"primary": {"usedPercent": 100, "resetsAt": reset}, "credits": {"hasCredits": credits}}
    codex.note("account/rateLimits/updated", rateLimits=plan)
    report = {"id": "turn", "status": "failed", "error": {"codexErrorInfo": error}}
    codex.note("turn/completed", turn=report)
    assert codex.heard.ends[0].reset_at == (reset if waits else None)


async def test_codex_is_not_left_to_wait_for_the_network_for_ever(bench):
    codex, info = Codex(bench), {"httpConnectionFailed": {"httpStatusCode": None}}
    for text in [f"Reconnecting... {n}/5" for n in range(1, 6)] + ["Waiting for network"] * 4:
        assert not codex.heard.ends
        codex.note("error", willRetry=True, error={"message": text, "codexErrorInfo": info})
    assert codex.heard.ends[0].ending == "overload"


async def test_claude_costs_outlive_an_undocumented_field(bench):
    claude = Peer(bench, "claude")
    for total in (0.25, 1.0):
        tokens = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1}
        claude.say(type="result", subtype="success", origin="x", total_cost_usd=total, usage=tokens)
    assert [usage.cost_usd for usage in claude.heard.usages] == [0.25, 0.75]
    assert claude.heard.total("input_tokens") == 14


async def test_claude_a_full_answer_outlives_a_late_background_command(bench):
    claude, full = Peer(bench, "claude"), "The whole story. " * 30
    key = claude.prompt("task")["uuid"]
    claude.say(type="system", subtype="session_state_changed", state="running")
    claude.say(type="command_lifecycle", command_uuid=key, state="started")
    for tasks in ([{"task_id": "a"}], []):
        claude.say(type="system", subtype="background_tasks_changed", tasks=tasks)
    claude.say(type="result", subtype="success", result=full, user_message_uuids=[key])
    claude.say(type="result", subtype="success", result="That passed too.", origin="task")
    claude.say(type="system", subtype="session_state_changed", state="idle")
    assert claude.heard.turns == [(["task"], f"{full}\n\nThat passed too.")]


async def test_claude_an_older_to_do_list_is_reported_once_and_a_subagents_never(bench):
    claude = Peer(bench, "claude")
    for text, parent in (("Ours", None), ("Ours", None), ("Theirs", "toolu_1")):
        result = {"newTodos": [{"content": text, "status": "in_progress"}]}
        claude.say(type="user", parent_tool_use_id=parent, tool_use_result=result)
    assert claude.heard.checklists == [{"Ours": "in_progress"}]


def test_only_a_skills_dollar_is_guarded():
    guarded = texts.not_a_mention("$HOME $5 [$x] $deploy", {"deploy"})
    assert guarded == f"$HOME $5 [$x] ${texts.JOINER}deploy"
