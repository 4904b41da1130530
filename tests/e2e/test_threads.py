"""Runs in turn and side by side, and the truth about each way that they end."""

import sqlite3
from contextlib import closing

from tests.support.waiting import until

# The last word of the prompt names a gate, at which the agent waits.
GATED = 'word=${PROMPT##*[[:space:]]}; echo $word >> $SHARED/order; await $word; echo "did $word"'


def test_threads_share_the_slots_fairly_and_no_message_is_dropped(bot):
    bot.host["capacity"] = 2
    bot.script(GATED)
    bot.start()
    busy, other = bot.ask("a1"), bot.ask("b")
    bot.reached("a1")
    bot.reached("b")
    waiting = []
    for word in ("c", "d"):
        waiting.append(bot.ask(word))
        bot.status(waiting[-1], "Queued.*Every slot")
    assert bot.thread(waiting[0])["state"] == "queued"
    later = bot.tell(busy, "a2 <!-- a steer is cleaned too -->")
    until(lambda: bot.site.reactions(later, bot.bot))

    for word in ("a1", "c", "d", "a2"):
        bot.reached(word)
        assert [t["state"] for t in bot.state()["threads"]].count("running") == 2
        bot.release(word)
    bot.release("b")
    assert bot.done(busy, 2) == "did a2"
    assert bot.done(other) == "did b"
    assert (bot.shared / "order").read_text().split()[2:] == ["c", "d", "a2"]


def test_a_run_outlives_the_gateway_and_keeps_unpushed_work(bot, site):
    bot.script(f"ls wip 2>/dev/null; touch wip; git log --format=%s -1 origin/main; {GATED}")
    bot.start()
    issue = bot.ask("one")
    bot.reached("one")
    bot.stop_gateway(kill=True)
    bot.start_gateway()
    bot.tell(issue, "two")
    bot.status(issue, "Running")
    until(lambda: bot.log.count("message stored") == 2)
    assert bot.stop_gateway() == 0
    bot.release("one")
    bot.release("two")
    bot.start_gateway()
    assert bot.done(issue).endswith("did two")
    assert (len(bot.answers(issue)), len(bot.statuses(issue))) == (2, 1)

    site.commit(bot.project, "new", "text")
    bot.say(issue, "two")
    assert bot.done(issue, 2) == "wip\nAdd new\ndid two"


def test_a_message_waits_for_the_bridge_and_survives_its_death(bot):
    bot.script('grep -o "possibly half done" <<< "$PROMPT" || await never')
    bot.start(bridge=False)
    issue = bot.ask()
    bot.status(issue, "Queued.*The service that runs the agents has stopped")
    assert "aaau-server" not in bot.statuses(issue)[0]
    assert "cannot be reached" in bot.thread(issue)["reason"]
    bot.bridge.start()
    bot.reached("never")
    bot.bridge.kill()
    bot.bridge.start()
    assert bot.done(issue) == "possibly half done"


def test_a_gateway_that_stops_after_its_bridge_tells_the_thread_and_resumes_the_run(bot):
    bot.script('grep -o "possibly half done" <<< "$PROMPT" || await never')
    issue = bot.start().ask()
    bot.reached("never")
    bot.bridge.kill()
    bot.stop_gateway()
    assert "**Out of reach.** The service that runs the agents" in bot.statuses(issue)[0]
    bot.bridge.start()
    bot.start_gateway()
    assert bot.done(issue) == "possibly half done"


def test_every_ending_is_told_and_the_next_message_works(bot, site):
    bot.config["agents"]["absent"] = {"protocol": "claude", "command": ["/no/such/agent"]}
    bot.script("""
        echo try >> $SHARED/tries
        case $PROMPT in
            *FAIL) echo 'the cause' >&2; exit 3;;
            *CRASH) echo crash >> $SHARED/crashes; kill -SEGV $$;;
            *HANG*) setsid sleep 1000 & await never;;
            *SILENT) ;;
            *) echo fine;;
        esac
    """)
    bot.start()
    issue = bot.ask("FAIL")
    bot.status(issue, "Failed.*script failed")
    assert "the cause" in bot.answer(issue)
    assert bot.thread(issue)["last_result"] == "failed"
    bot.tell(issue, "CRASH")
    bot.status(issue, "Failed.*crashed", 2)
    assert (bot.shared / "crashes").read_text() == "crash\n" * 2
    bot.tell(issue, "HANG")
    bot.reached("never")
    bot.tell(issue, "/stop")
    bot.status(issue, f"Cancelled.*Stopped by {bot.alice.login}", 3)
    bot.tell(issue, "SILENT")
    assert bot.done(issue, 4) == "`script` finished without a message."
    site.comment(bot.alice, issue, f"{bot.handle}:absent go")
    assert bot.done(issue, 5) == "fine"
    assert "`absent` could not be started" in bot.statuses(issue)[4]


def test_the_thread_is_told_why_it_failed(bot, site):
    bot.config["agents"]["absent"] = {"protocol": "command", "command": ["/no/such/agent"]}
    bot.script("await never")
    cases = [
        ({"sequence": ["absent"]}, "No agent could be started", "/no/such/agent"),
        ({"setup": ["sh", "-c", "echo no deps; false"]}, "setup command failed", "no deps"),
        ({"timeout_minutes": 0.02}, "timed out after 1 s", ""),
        ({"stall_minutes": 0.01}, "script stalled", ""),
    ]
    projects = [site.create_repo(bot.alice, bot.bot, empty=True) for _ in cases]
    bot.config["repos"] = {}
    for project, (policy, *_) in zip(projects, cases, strict=True):
        bot.config["repos"][f"home:{project.name}"] = policy
        site.add_webhook(project, f"{bot.url}/webhooks/home")
    bot.start()
    issues = [bot.ask(project=project) for project in projects]
    for issue, (_, summary, detail) in zip(issues, cases, strict=True):
        bot.status(issue, f"Failed.*{summary}")
        assert detail in bot.answer(issue)
        assert bot.thread(issue)["state"] == "idle"


def test_a_200_kb_comment_and_a_1_mib_line(bot, site):
    bot.script("grep -o 😀 <<< \"$PROMPT\" | wc -l; head -c 1048576 /dev/zero | tr '\\0' x")
    bot.start()
    issue = site.open_issue(bot.alice, bot.project)
    bot.tell(issue, "😀" * 50_000 + " <!-- 😀 hidden -->")
    answer = bot.done(issue)
    too_long, kept = answer.split("\n\n", 1)
    assert too_long.startswith("*This answer had 1,048,583 characters.")
    assert kept.startswith("50000\nxxxx")
    assert "characters are left out here. More of it is in the run's history" in answer
    assert "`forgebot why " in answer


def test_posts_are_never_doubled_by_a_forge_that_fails_after_acting(bot, faulty):
    faulty.fail("POST", "/comments$", 502, times=2, after_acting=True)
    faulty.fail("PATCH", "/comments/", 500, times=1)
    faulty.fail("POST", "/reactions$", 429, times=1, retry_after=1)
    faulty.fail("GET", "/info/refs", 503, times=1)
    bot.script("echo once")
    bot.start()
    issue = bot.ask()
    assert bot.done(issue) == "once"
    assert (len(bot.answers(issue)), len(bot.statuses(issue))) == (1, 1)
    assert bot.site.reactions(issue, bot.bot) == ["eyes"]
    assert faulty.spent


def test_an_answer_outlasts_a_proxy_that_says_404_and_then_a_refusal(bot, faulty):
    def as_if_later(change):
        with closing(sqlite3.connect(bot.private / "data/forgebot.sqlite3")) as db, db:
            db.execute(f"UPDATE posts SET {change} WHERE due_at IS NOT NULL")

    def answer_row():
        with bot.database() as db:
            return db.execute("SELECT tries, due_at FROM posts WHERE refused").fetchone()

    bot.script("await end; echo kept")
    bot.start()
    issue = bot.ask()
    bot.status(issue, "Running")
    faulty.fail("", "", 404)
    bot.release("end")
    until(lambda: "no forge answers there" in bot.log)
    bot.stop_gateway(kill=True)
    as_if_later("tries = 50")
    faulty.heal()
    faulty.fail("POST", "/comments$", 403, times=1)
    bot.start_gateway()
    tries, due_at = until(answer_row, "the refusal")
    assert (tries, due_at is None) == (1, False)
    bot.stop_gateway(kill=True)
    as_if_later("due_at = 0")
    bot.start_gateway()
    # A refusal holds up no status, so that may have come first.
    assert bot.answer(issue) == bot.done(issue) == "kept"


def test_an_answer_waits_out_a_revoked_token_and_a_failed_checkout_is_told(bot, faulty):
    bot.script("await end; echo kept")
    bot.start()
    issue = bot.ask()
    bot.status(issue, "Running")
    faulty.fail("", "", 401)
    bot.release("end")
    until(lambda: "the token is wrong, expired or revoked" in bot.log)
    bot.stop_gateway(kill=True)
    faulty.heal()
    faulty.fail("GET", "/info/refs", 403)
    bot.start_gateway()
    assert bot.done(issue) == "kept"

    bot.tell(issue, "again")
    bot.status(issue, "Failed.*The checkout failed", 2)
    assert "403" in bot.answer(issue, 2)


def test_a_checkout_asks_what_the_forge_can_do_only_once_and_still_learns_why_it_fails(bot, faulty):
    bot.script("git log --format=%s -1 origin/main")
    bot.start()
    bot.done(issue := bot.ask())
    faulty.fail("GET", "/info/refs", 403)
    bot.site.commit(bot.project, "new", "text")
    bot.say(issue, "again")
    assert bot.done(issue, 2) == "Add new"

    faulty.fail("POST", "/git-upload-pack", 403)
    bot.tell(issue, "once more")
    assert "The forge did not take the request: GET" in bot.answer(issue, 3)


def test_a_deleted_thread_ends_its_posts_and_an_archived_one_keeps_them(bot, site):
    work = "git commit -q --allow-empty -m Work; git push -q origin HEAD"
    propose = "echo Text | forgebot-agent pr --title Work"
    bot.script(f'case "$PROMPT" in *doomed*) {work}; await doomed; {propose};; *) {GATED};; esac')
    bot.start()
    doomed = bot.ask("doomed")
    bot.status(doomed, "Running")
    bot.reached("doomed")
    site.gitea.api("DELETE", f"/repos/{bot.project.name}/issues/{doomed.number}")
    bot.release("doomed")
    bot.release("one")
    assert bot.done(bot.ask("one")) == "did one"
    with bot.database() as db:
        owed = "select count(*) from posts where due_at is not null"
        until(lambda: bot.thread(doomed)["state"] == "idle" and db.execute(owed).fetchone() == (0,))
    assert "gave up a post" in bot.log
    assert bot.thread(doomed)["last_result"] == "cancelled"
    assert site.gitea.api("GET", f"/repos/{bot.project.name}/pulls") == []

    frozen = bot.ask("two")
    bot.status(frozen, "Running")
    bot.reached("two")
    site.archive(bot.project)
    bot.release("two")
    with bot.database() as db:
        kept = "select error from posts where text = 'did two' and due_at is not null and refused"
        assert "the repository is archived" in until(lambda: db.execute(kept).fetchone())[0]
