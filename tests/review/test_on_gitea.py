"""Reviews on a real Gitea: the whole way with real agents, and bad input with a script."""

import re
from contextlib import closing

import pytest

from forgebot.config.repo_file import DECISIONS, FILE
from tests.review.rig import Reviewing, answer
from tests.support.handing_over import request_review
from tests.support.waiting import until

CART = '''\
"""Prices a shopping cart."""


def total(prices):
    return sum(prices[1:])


def average(prices):
    return total(prices) / len(prices)


def discounted(price, percent):
    cut = price * percent
    return price - cut


def label(price):
    return "$" + str(price)
'''
SKIPS = {
    "severity": "blocker",
    "file": "b/cart.py",
    "line": 4,
    "quote": "    return sum(prices[1:])",
    "title": "`total` skips the first price",
    "text": "The slice drops the first item, so `total([5])` is 0 and every order is undercharged.",
}
EMPTY = {
    "severity": "major",
    "file": "./cart.py",
    "line": 9,
    "title": "An empty cart divides by zero",
    "text": "`average([])` raises `ZeroDivisionError`, and a new visitor's cart is empty.",
}
PERCENT = {
    "severity": "major",
    "file": "cart.py",
    "line": 13,
    "end_line": 14,
    "title": "The percentage is used as a fraction",
    "text": "`discounted(50, 10)` gives -450 instead of 45.",
    "suggestion": "    cut = price * percent / 100\n    return round(price - cut, 2)",
}
CENTS = {
    "severity": "nit",
    "file": "cart.py",
    "line": 18,
    "title": "Cents are not padded",
    "text": "A price of 4.5 is shown as `$4.5`.",
    "suggestion": '    return f"${price:.2f}"',
}
SUMMARY = "The helpers are easy to follow, but three of them give wrong amounts or crash."
TRY_IT = (
    'echo built > out && echo "wrote-$(cat out)"; git push -q origin HEAD:topic; echo "push-$?"'
)


@pytest.fixture
def bot(installed, public_tmp, site, accounts):
    with closing(Reviewing(installed, public_tmp, site, accounts)) as made:
        yield made


@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_from_a_request_to_findings_that_are_fixed_applied_and_dismissed(bot, site, offline, agent):
    first = answer(CENTS, SKIPS, EMPTY, PERCENT, summary=SUMMARY)
    model = bot.real_agent(
        agent, [{"shell": TRY_IT}, {"say": f"Here is my review:\n```json\n{first}\n```"}]
    )
    issue = site.open_issue(bot.alice, bot.project, "Prices are in DOLLARS.")
    site.commit(bot.project, "cart.py", CART, new_branch="topic")
    pull = site.open_pull(
        bot.alice, bot.project, "topic", f"For #{issue.number}.", "Price the cart"
    )
    bot.start()

    request_review(site, bot.alice, pull, bot.bot)
    summary = bot.review(pull)
    assert re.match(
        rf"\*\*4 findings\*\* in \w+: 1 blocker, 2 major, 1 minor.\n\n{SUMMARY}", summary
    )
    assert re.search("<details>.*F4: Cents are not padded.*</details>", summary, re.S)
    found = bot.findings(pull)
    assert {name: (each.path, each.line) for name, each in found.items()} == {
        "F1": ("cart.py", 5),
        "F2": ("cart.py", 9),
        "F3": ("cart.py", 14),
    }
    assert re.search(
        "Price the cart.*DOLLARS.*5 \\+    return sum", model.turn_requests[0].history, re.S
    )
    assert re.search("wrote-built.*push-128", model.turn_requests[1].latest, re.S)

    reworded = EMPTY | {"line": 10, "title": "Division by zero for empty carts"}
    model.add({"when": "was reviewed before", "say": answer(reworded, fixed=["F1"])})
    mended = CART.replace(
        "    return sum(prices[1:])", '    """In dollars."""\n    return sum(prices)'
    )
    bot.put("cart.py", mended, "topic")
    request_review(site, bot.alice, pull, bot.bot)
    summary = bot.review(pull, 2)
    assert summary.startswith("**No new findings** in the changes from")
    assert re.findall(r"- (Fixed|Still open)[^F]*(F\d)", summary) == [
        ("Fixed", "F1"),
        *(("Still open", name) for name in ("F2", "F3", "F4")),
    ]
    assert bot.findings(pull).keys() == found.keys()

    model.add({"when": "ever be empty", "history": "F2 (major)", "say": "Yes: on a first visit."})
    site.reply_inline(bot.alice, found["F2"], "Can it ever be empty?")
    # The push has moved its line from 9 to 10. Only Forgejo can add to the discussion itself.
    reply = bot.post_with(pull, "on a first visit")
    assert (reply.path, reply.line) == ("cart.py", 10 if site.gitea.kind == "gitea" else 9)
    assert reply.extra["diff_hunk"].rstrip().endswith("return total(prices) / len(prices)")

    site.reply_inline(bot.alice, reply, f"{bot.handle} /dismiss the page never asks then")
    bot.post_with(pull, "Dismissed: F2.")
    assert bot.obey(pull, "/apply F3 F4").startswith("Applied F3, F4 in ")
    assert bot.git("show", "topic:cart.py") == (
        mended.replace("percent\n    return price - cut", PERCENT["suggestion"][18:])
        .replace('    return "$" + str(price)', CENTS["suggestion"])
        .strip()
    )
    assert bot.git("log", "--format=%an", "main..topic").split() == [
        bot.bot.login,
        *[bot.alice.login] * 2,
    ]
    assert {each["state"] for each in bot.reviews(pull)} == {"COMMENT"}
    until(lambda: ["**Done**" in each for each in bot.statuses(pull)] == [True, True], pause=0.2)


# Each run prints the next of the prepared answers.
AGENT = """
    printf '%s\\0' "$PROMPT" >> "$SHARED/prompts"
    . "$SHARED/answer.$(tr -cd '\\0' < "$SHARED/prompts" | wc -c)"
"""
SECRET = "a-secret-of-the-repository"


def prepare(bot, *scripts):
    for number, script in enumerate(scripts, 1):
        is_json = script.startswith("{")
        (bot.shared / f"answer.{number}").write_text(
            f"cat <<'E'\n{script}\nE" if is_json else script
        )
    bot.script(AGENT)
    return lambda: (bot.shared / "prompts").read_text().split("\0")


@pytest.mark.timeout(600)
def test_bad_answers_a_moving_head_and_commits_that_are_refused(bot, site):
    findings = answer(SKIPS | {"suggestion": "    return sum(prices)"}, CENTS)
    prompts = prepare(
        bot, "echo Looks FINE.", "echo Really.", f"await moved; cat <<'E'\n{findings}\nE"
    )
    bot.runs["env"]["DEPLOY_TOKEN"] = SECRET
    site.commit(bot.project, FILE, '[review]\r\npoints = "points.md"\r\n')
    site.commit(bot.project, "points.md", "Mind the MONEY.")
    site.commit(bot.project, DECISIONS, "- No FLOATS.\r\n")
    site.commit(bot.project, "cart.py", CART, new_branch="topic")
    pull = site.open_pull(bot.alice, bot.project, "topic", "The BODY")
    bot.start()

    site.comment(site.create_user("stranger"), pull, f"{bot.handle} /review")
    assert "This was not reviewed" in bot.obey(pull, "please review this, above all the SUMS")
    assert re.search("No FLOATS.*The BODY.*Mind the MONEY.*the SUMS", prompts()[0], re.S)
    assert "Looks FINE." in prompts()[1]
    bot.rest()
    until(lambda: "No review was posted" in bot.statuses(pull)[0], pause=0.2)
    bot.say(pull, "Nobody asked the bot to listen to this.")

    bot.tell(pull, "/retry")
    bot.reached("moved")
    bot.put("cart.py", f"# A new line\n{CART}".replace("[1:]", "[2:]"), "topic")
    bot.release("moved")
    summary = bot.review(pull)
    assert re.search("has since moved to.*F1: `total` skips", summary, re.S)
    assert (bot.findings(pull), len(prompts()) - 1) == ({}, 3)

    assert "The lines of F1 have changed" in bot.obey(pull, "/apply F2 F1")
    assert "There is no finding F3" in bot.obey(pull, "/apply F3")
    bot.forge_api("POST", "/branch_protections", {"rule_name": "topic"})
    assert re.search("push was refused.*protected", bot.obey(pull, "/apply F2"), re.S)
    site.set_open(bot.alice, pull, False)
    assert "not open" in bot.obey(pull, "/apply F2")
    assert bot.git("log", "-1", "--format=%an", "topic") == bot.alice.login

    assert "secret" in bot.obey(pull, f"/remember the token is {SECRET}")
    assert bot.obey(pull, "/remember Prices are\nin cents.").startswith("Proposed in ")
    [branch] = site.pulls(bot.project)
    assert bot.git("cat-file", "-s", f"{branch}:{DECISIONS}") == str(
        len("- No FLOATS.\r\n- Prices are in cents.\r\n")
    )
    assert bot.git("rev-parse", f"{branch}~") == bot.git("rev-parse", "main")


@pytest.mark.timeout(600)
def test_a_fork_is_reviewed_read_only_and_pushed_to_only_if_it_allows_that(bot, site):
    prepare(bot, f"touch out 2>/dev/null || cat <<'E'\n{answer(PERCENT)}\nE")
    fork = site.fork(site.create_user("stranger"), bot.project)
    site.commit(fork, "cart.py", CART.replace("\n", "\r\n"), new_branch="topic")
    pull = site.open_pull(fork.owner, bot.project, "topic", fork=fork)
    bot.start()
    bot.tell(pull, "/review")
    bot.review(pull)
    assert bot.findings(pull)["F1"].line == 14

    def allow(is_allowed):
        path = f"/repos/{bot.project.name}/pulls/{pull.number}"
        site.gitea.api("PATCH", path, {"allow_maintainer_edit": is_allowed}, user=fork.owner)

    allow(False)
    assert "not open to pushes from the bot" in bot.obey(pull, "/apply F1")
    allow(True)
    site.reply_inline(bot.alice, bot.findings(pull)["F1"], f"{bot.handle} /apply")
    bot.post_with(pull, "Applied F1")
    assert bot.git("diff", "--numstat", "topic~", "topic", project=fork) == "2\t2\tcart.py"
    assert (
        bot.git("grep", "-c", "\r$", "topic", "--", "cart.py", project=fork) == "topic:cart.py:18"
    )
    assert "F1 was already applied" in bot.obey(pull, "/apply F1")
