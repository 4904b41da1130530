"""What the thread sees of a sealed run's login, and of a run's limits and budget."""

import json

from tests.agents.runner.test_throwaway_home import put
from tests.support.waiting import until

FIRST, SECOND = "first-0123456789abcdefghij", "second-klmnopqrstuvwxyz9876"


def test_a_login_stays_out_of_posts_and_pushes_even_just_after_a_refresh(bot, offline):
    tokens = {"accessToken": FIRST, "refreshToken": "r", "expiresAt": 2**42}
    real = bot.bridge.home / ".claude/.credentials.json"
    put(real, json.dumps({"claudeAiOauth": tokens}))
    script = f"""
        touch waiting; until test -e refreshed; do sleep .02; done
        echo "Tokens: {FIRST} {SECOND}." | forgebot-agent reply
        echo {SECOND} >notes; git add notes; git commit -qm Notes; git push"""
    model = bot.real_agent("claude", [{"shell": script}, {"say": f"Refused {SECOND}"}])
    bot.runs["sandbox"] = "sealed"
    topic = bot.start().ask()
    [waiting] = until(lambda: list(bot.bridge.home.glob(".local/*/*/workspaces/*/waiting")))
    # Claude Code refreshes only against its vendor, so the test does it, as another run would.
    put(real, json.dumps({"claudeAiOauth": tokens | {"accessToken": SECOND}}))
    waiting.with_name("refreshed").touch()
    bot.done(topic)
    refusal = model.turn_requests[-1].latest
    assert "s login in notes" in refusal, refusal
    assert bot.answers(topic)[0] == "Tokens: *** ***."
    assert SECOND not in str(bot.answers(topic) + bot.statuses(topic))
    assert not bot.git("branch", "--list", "forgebot/*")
    with bot.database() as database:
        [[grant]] = database.execute("SELECT sessions.grant FROM sessions").fetchall()
    assert SECOND.encode() not in grant


def test_the_thread_is_told_which_limit_ended_its_run(bot):
    bot.script("""
        case "$PROMPT" in
        *multiply*) for n in $(seq 110); do sleep 600 & done; wait ;;
        *swell*) /usr/bin/python3 -c 'import time; held = b"x" * 450 * 2**20; time.sleep(600)' ;;
        *tidy*) rm ~/large*; echo Tidied ;;
        *) while n=$((n + 1)); do head -c 4M /dev/zero >~/large$n; sleep .2; done ;;
        esac
    """)
    bot.runs |= {"sandbox": "sealed", "processes": 100, "memory_mib": 400, "disk_gb": 0.01}
    many, heavy, large = bot.start().ask("multiply"), bot.ask("swell"), bot.ask()
    limits = (many, "100 processes"), (heavy, "400 MiB of memory"), (large, "0.01 GB of disk")
    for topic, limit in limits:
        status = bot.status(topic, r"\*\*Failed\*\*")
        assert f"limit of {limit}" in status + bot.answer(topic)
    bot.tell(large, "tidy")
    assert bot.done(large, run=2) == "Tidied"


def test_a_run_at_its_budget_ends_with_a_no_or_a_stop(bot, offline):
    bot.real_agent("claude", [{"shell": "sleep 100", "tokens_in": 60_000, "times": 2}])
    bot.runs["max_usd_per_run"] = 0.01
    bot.start()
    for reply, ending in (("no", "allowed no more"), ("/stop", "Stopped by")):
        issue = bot.ask()
        assert "May this run spend another $0.01?" in bot.answer(issue)
        bot.tell(issue, reply)
        bot.status(issue, f"Cancelled.*{ending}")
    assert bot.state()["open_questions"] == 0
