"""Changing, pausing and trying rules while the gateway runs."""

import json

from tests.rules.rig import data_in
from tests.support.waiting import until


def test_a_broken_save_keeps_the_last_good_config_and_says_where(bot, receiver):
    bot.use(good := bot.rule("kept", "Still here."))
    bot.config_path.write_text(bot.config_path.read_text() + "\n[[rules]\n")
    assert "line" in receiver.wait_for("The config is broken")
    bot.config["rules"] = [good | {"paralel": 2}]
    bot.write_config()
    until(lambda: "paralel" in bot.problems())
    assert bot.send("kept").json()["rules"] == ["kept"]
    bot.drained()
    assert len(bot.prompts("Still here.")) == 1
    bot.use(good)
    assert bot.problems() == ""


def test_allow_lists_and_sources_reload_and_the_rest_asks_for_a_restart(bot):
    newcomer = bot.site.create_user("carol")
    bot.forge["allowed_users"].append(newcomer.login)
    bot.config["sources"]["later"] = {"token": "a-later-token"}
    bot.runs["stall_minutes"] = 7
    bot.reload()
    assert bot.done(bot.site.open_issue(newcomer, bot.project, f"{bot.handle} go")) == "finished"
    assert bot.send("t", token="a-later-token").status_code == 202
    assert "runs.stall_minutes" in bot.problems()

    bot.forge["allowed_users"].pop()
    del bot.config["sources"]["later"], bot.runs["stall_minutes"]
    bot.reload()
    assert bot.send("t", token="a-later-token").status_code == 401
    issue = bot.site.open_issue(newcomer, bot.project, f"{bot.handle} go")
    bot.settle()
    assert bot.statuses(issue) == []


def test_pause_run_resume_explain_and_emit(bot):
    yearly = bot.rule("yearly", when={"cron": "0 9 1 1 *", "timezone": "Asia/Tokyo"})
    bot.use(bot.rule("held", "Was held."), yearly)
    bot.cli("rules", "pause", "Held", "--reason", "a release", "--until", "2h")
    assert "Would run held" in bot.cli("emit", "held", "--dry-run")
    assert "Taken by: held" in bot.cli("emit", "held", "--id", "x", "--data", "-", input='{"n": 1}')
    assert "seen before" in bot.cli("emit", "held", "--id", "x")
    bot.cli("rules", "run", "held")
    until(lambda: bot.prompts("Was held.") and bot.load_of("held") == (0, 1))

    held, other = json.loads(bot.cli("rules", "explain", "--json"))
    assert (held["paused"]["reason"], held["waiting"]) == ("a release", 1)
    assert [time[4:] for time in other["next"]] == ["-01-01T09:00:00+09:00"] * 3
    assert "a release" in bot.cli("rules", "explain", "held")
    bot.cli("rules", "resume", "held")
    bot.drained()
    manual, emitted = map(data_in, bot.prompts("Was held."))
    assert (manual["type"], emitted["data"]) == ("manual", {"n": 1})
    refused = bot.forgebot("rules", "pause", "nothing")
    assert (refused.returncode, "has held, yearly" in refused.stderr) == (1, True)


def test_a_cron_rule_fires_by_itself(bot):
    bot.use(bot.rule("often", "On time.", when={"cron": "* * * * * *"}))
    assert data_in(until(lambda: bot.prompts("On time."))[0])["source"] == "cron"
    bot.cli("rules", "pause", "often")
    bot.use()
    bot.cli("rules", "resume", "often", "--drop")


def test_a_missing_skill_holds_the_event_until_it_is_there(bot, receiver):
    bot.use(bot.rule("skilled", skill="skill.md"))
    bot.send("skilled")
    assert "has no file skill.md" in receiver.wait_for("Rule skilled cannot start")
    bot.site.commit(bot.project, "skill.md", "\ufeffDo it by the book.\r\n")
    bot.drained()
    assert len(bot.prompts("reads:\n\nDo it by the book.")) == 1


def test_a_group_shares_its_places(bot):
    prompt = "In the group.\n$ await group"
    bot.use(*(bot.rule(name, prompt, group="batch") for name in ("left", "right")))
    bot.send("left", "a"), bot.send("right", "b")
    bot.reached("group")
    assert (bot.load_of("left"), bot.load_of("right")) == ((1, 0), (0, 1))
    bot.release("group")
    bot.drained()
    assert len(bot.prompts("In the group.")) == 2


def test_a_command_reads_its_event_and_its_lines_are_events(bot, receiver):
    script = """cat > "$SHARED/given"; echo plain words; echo '{"type": "x", "id": 1}'; echo {"""
    listener = bot.rule("listener", "Heard a line.", when={"source": "printer"})
    bot.use(bot.rule("printer", command=["sh", "-c", script]), listener)
    data = "'$(touch $SHARED/obeyed)' %s \\n é\0" + "x" * 200_000
    bot.send("printer", data=data)
    assert "line 3: expected JSON" in receiver.wait_for("Rule printer printed")
    bot.drained()
    assert json.loads((bot.shared / "given").read_text())["data"] == data
    heard = [(e["type"], e["data"]) for e in map(data_in, bot.prompts("Heard a line."))]
    assert heard == [("output", "plain words"), ("x", None)]


def test_a_chain_of_events_ends_at_its_depth_limit(bot, receiver):
    script = """echo turn >> "$SHARED/turns"; echo '{"type": "echo"}'"""
    bot.use(bot.rule("echo", command=["sh", "-c", script], emits="alerts"))
    bot.send("echo")
    receiver.wait_for("depth limit of 5")
    bot.drained()
    assert (bot.shared / "turns").read_text().count("turn") == 6


def test_a_mistyped_subject_does_not_hold_up_a_forges_events(bot):
    bot.use(bot.rule("opened", when={"source": "home", "types": ["issue.opened"]}))
    for subject in (f"{bot.repo}x#1", f"{bot.project.name}x#1"):
        refused = bot.api("POST", "/v1/rules/opened/run", params={"subject": subject})
        assert (refused.status_code, f"works in {bot.repo}" in refused.text) == (409, True)
        event = {"id": subject, "type": "issue.opened", "subject": subject}
        assert bot.api("POST", "/v1/emit", json=event).json()["rules"] == []
    issue = bot.site.open_issue(bot.alice, bot.project)
    assert bot.done(issue) == "finished"
    bot.cli("rules", "run", "opened", "--subject", bot.ref(issue).removeprefix("home:"))
    bot.done(issue, run=2)
    bot.drained()


def test_odd_input_to_emit_and_to_a_wait_gives_no_traceback(bot):
    strict = bot.installed.env(**bot.gateway_env, PYTHONIOENCODING="utf-8:strict")
    odd = {"input": "café", "encoding": "latin-1", "env": strict}
    assert "No rule takes" in bot.cli("emit", "odd", "--dry-run", "--data", "-", **odd)
    for seconds in ("inf", "nan"):
        refused = bot.forgebot("ask", "Go?", "--timeout", seconds)
        assert (refused.returncode, "Traceback" in refused.stderr) == (2, False)
    assert bot.state()["open_questions"] == 0


def test_a_rule_waits_for_the_restart_that_its_new_channel_needs(bot, receiver):
    bot.config["channels"]["added"] = {"url": receiver.url}
    bot.use(bot.rule("told", channels=["added"], tell=True))
    bot.send("told", "worth-telling")
    until(lambda: "the channel added is new" in bot.problems())
    bot.stop_gateway()
    bot.start_gateway()
    assert "finished" in receiver.wait_for("worth-telling")
