"""From `/deliver` to a confirmed deployment, with the gateway killed at every stage."""

import json
import re
import threading
from contextlib import closing

import pytest

from forgebot.features.delivery.policy import FILE
from tests.delivery.rig import CLEAN, PLAN, Delivering, push
from tests.support.faulty_forge import FaultyForge
from tests.support.receiver import Receiver
from tests.support.waiting import until

POLICY = """
[delivery]
verify = [["sh", "-c", '''
echo ran >> "$SHARED/verified"
until [ -e "$SHARED/verify" ]; do sleep .05; done
echo "it says $(cat src/app), with $TEST_DB"; test ! -e litter && grep -q good src/app''']]
allowed_paths = ["src/**"]
roles = {{ builder = "Greet warmly." }}
readback = {{ url = "{url}", field = "build.commit", require = {{ ok = true }} }}
"""
FINDING = {
    "severity": "major",
    "file": "src/app",
    "line": 1,
    "title": "Too curt",
    "text": "Be kind.",
}
# It leaves a file behind, which a clean checkout does not have.
BUILD = f"{push('bad')} && echo litter >> .git/info/exclude && touch litter"


@pytest.fixture
def bot(installed, public_tmp, site, accounts, database_url):
    with closing(Delivering(installed, public_tmp, site, accounts, private=True)) as made:
        if database_url:
            made.config["server"]["database_url"] = database_url
        yield made


@pytest.mark.timeout(600)
def test_claude_builds_codex_reviews_and_alice_decides(bot, site, offline):
    held = {step: threading.Event() for step in ("planning", "building", "fixing", "review")}
    claude = bot.real_agent(
        "claude",
        [
            {"when": "planning step", "say": PLAN, "hold": held["planning"]},
            {"when": "building step", "shell": BUILD, "hold": held["building"]},
            {"say": "The tests pass."},
            {"when": "it says bad", "shell": push("good"), "hold": held["fixing"]},
            {"say": "Now they do."},
            {"when": "Too curt", "shell": push("good and kind")},
            {"say": "It is kinder."},
        ],
    )
    codex = bot.real_agent(
        "codex",
        [
            {"when": "review step", "shell": push("tainted"), "hold": held["review"]},
            {"say": f"I found one:\n```json\n{json.dumps({'findings': [FINDING]})}\n```"},
            {"when": "+good and kind", "say": CLEAN},
        ],
    )
    bot.runs["env"]["TEST_DB"] = {"env": "TEST_DB"}
    bot.gateway_env["TEST_DB"] = "the-secret-of-the-database"

    def kill():
        bot.stop_gateway(kill=True)
        bot.start_gateway()

    def kill_while(model, step):
        until(lambda: model.saw(f"{step} step"), step)
        kill()
        held[step].set()

    def kill_after(lost):
        until(lambda: not lost.times, f"a request to {lost.path}", 120)
        kill()

    with Receiver() as health, FaultyForge(site.url) as forge:
        bot.forge["url"] = forge.url
        # The forge does each of these, and the gateway never hears that it has.
        filing, opening, reviewing, merging = (
            forge.fail("POST", path, 0, times=1, after_acting=True)
            for path in ("/contents/delivery/", "/pulls$", "/reviews$", "/merge$")
        )
        before = bot.put(FILE, POLICY.format(url=f"http://{health.address}/health"))
        health.reply = json.dumps({"ok": True, "build": {"commit": before}}).encode()
        bot.start()

        issue = bot.ask("/deliver a GREETING")
        kill_while(claude, "planning")
        kill_after(filing)
        bot.at(issue, "plan_approval")
        assert "> ## Stop-loss" in bot.said(issue, "Approve plan")
        kill()
        assert not claude.saw("building step")
        bot.tell(issue, "/approve")
        kill_while(claude, "building")
        kill_after(opening)
        until((bot.shared / "verified").exists, "the verification")
        kill()
        bot.release("verify")
        kill_while(claude, "fixing")
        kill_while(codex, "review")
        kill_after(reviewing)
        commit = bot.at(issue, "decision")["commit"]
        kill()

        pull = bot.pull_for(issue)
        summary = bot.said(pull, rf"Merge {commit[:10]}\?")
        assert f"Commit: {commit}, into `main`" in summary
        assert "F1 (major) `Too curt` at `src/app:1`: fixed" in summary
        assert "Review by `codex`: clean" in summary
        assert "2 of 6 reviews, 1 failed verification" in summary
        assert "Cost: ≥ $0." in summary
        site.set_check(bot.project, commit, "ci", "pending")
        until(
            lambda: "pending</span> <bdi>ci" in bot.api("GET", "/inbox").text, "the card", pause=0.5
        )
        card = " ".join(re.sub("<[^>]+>", " ", bot.api("GET", "/inbox").text).split())
        assert ("a GREETING" in card, "src/app +1 −0" in card, "By codex: clean" in card) == (
            True,
        ) * 3
        bot.tell(pull, "/approve")
        bot.at(issue, "checks", remark="It waits for the checks ci.")
        kill()
        assert not bot.is_merged(pull)
        site.set_check(bot.project, commit, "ci", "success")
        kill_after(merging)
        bot.at(issue, "readback", remark=f"It runs {before[:10]}, which lacks the merge.")
        kill()
        later = bot.put("later", "work")
        health.reply = json.dumps({"ok": True, "build": {"commit": f"v2-g{later[:8]}"}}).encode()
        delivery = bot.at(issue, "ended", outcome="live")
        assert f"It runs {later[:8]}." in bot.said(pull, "Delivered and live")
        until(lambda: "Delivered and live" in bot.statuses(issue)[0], "the status", pause=0.2)

        def record():
            text = bot.forge_api("GET", f"/pulls/{pull.number}")["body"]
            return "Delivered and live" in text and text

        kept = until(record, "the record in the pull request", pause=0.2)
        assert (kept.count("### Delivery record"), kept.count("chose Approve")) == (1, 2)
        assert "Verification passed" in kept
        assert "`Too curt` at `src/app:1`: fixed" in kept
        assert claude.saw("Greet warmly.")
        assert sum(path.endswith("/merge") for _, path in forge.requests) == 1

    assert bot.git("show", "main:src/app") == "good and kind"
    assert bot.git("show", f"main:delivery/{issue.number}/plan.md") == PLAN
    assert bot.git("log", "--format=%s", f"{before}..{commit}").split("\n") == [
        *["Change"] * 3,
        "Record the plan of the delivery",
    ]
    runs = bot.api("GET", "/v1/runs").json()["runs"]
    agents = ["claude", "claude", None, "claude", None, "codex", "claude", None, "codex"]
    assert [run["agent"] for run in reversed(runs)] == agents
    until(lambda: bot.api("GET", "/v1/outcomes").json()["total"]["merged"], "the merge to count")
    [outcome] = json.loads(bot.forgebot("outcomes", "--json").stdout)
    counted = [outcome[name] for name in ("key", "opened", "merged", "closed", "rounds_per_merge")]
    assert counted == ["claude", 1, 1, 0, 3]
    spent = sum(run["cost_usd"] or 0 for run in runs)
    assert outcome["cost_per_merge_usd"] == pytest.approx(spent, abs=1e-6)
    assert f"home:{bot.alice.login}" in bot.forgebot("outcomes", "--by", "user").stdout
    assert (bot.shared / "verified").read_text() == "ran\n" * 3
    [first, *_] = evidence = [made["evidence"][0] for made in delivery["verifications"]]
    assert [each["status"] for each in evidence] == [1, 0, 0]
    assert first["output"] == "it says bad, with [masked]"
    assert bot.vouched(delivery["verifications"][0]["commit"]) == {"forgebot/verify": "failure"}
    assert set(bot.vouched(commit).values()) == {"success"}
    assert len(bot.vouched(commit)) == 3
    assert [(r["comments_count"], r["state"]) for r in bot.reviews(pull)] == [(1, "COMMENT")]
    [inline] = [post for post in site.posts(pull, bot.bot) if post.path]
    assert (inline.path, inline.line, "Be kind." in inline.text) == ("src/app", 1, True)
    assert not codex.saw("The tests pass.")
    comments = [*bot.answers(issue), *bot.answers(pull)]
    assert (len(comments), len(bot.statuses(issue)), bot.statuses(pull)) == (4, 1, [])
