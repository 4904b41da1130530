"""What the operator and a thread see of an environment, in a whole installation."""

import json
import re
import sqlite3
from contextlib import closing, suppress

from tests.agents.runner.rig import git
from tests.environments.test_runs import described
from tests.support.waiting import until

FILE = ".forgebot.toml"
INSTALL = """
echo "plain=$PLAIN secret=$NPM_TOKEN lock=$(cat uv.lock)" >made
git ls-remote -q origin >/dev/null && echo fetches >>made
git push -q origin HEAD:refs/heads/forgebot/1 2>/dev/null || echo no push >>made
forgebot-agent view >/dev/null 2>&1 || echo no thread >>made
"""
LIMITED = "fetches\nno push\nno thread"


def test_an_environment_from_its_proposal_to_its_removal(bot, offline):
    def environment(verb, *more, status=0):
        done = bot.forgebot("environment", verb, bot.project.name, *more)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def builds():
        found = bot.api("GET", "/v1/environment", params={"repo": bot.project.name}).json()
        return found["hosts"][0]["builds"]

    def rows(condition):
        with bot.database() as database:
            return database.execute(f"SELECT id FROM environments WHERE {condition}").fetchall()

    def commit(path, text):
        (clone / path).write_text(text)
        git(clone, "add", path)
        git(clone, "commit", "-qm", f"Write {path}")
        git(clone, "push", "-q")
        return git(clone, "rev-parse", "HEAD")

    clone = bot.folder / "clone"
    git(bot.folder, "clone", "-q", bot.site.clone_url(bot.project, bot.alice), clone)
    bot.script('cat made 2>/dev/null || echo "$PROMPT" | grep -o "has a mistake\\|no compiler"')
    bot.runs |= {"sandbox": "sealed", "env": {"PLAIN": "yes", "NPM_TOKEN": "a-secret-value"}}
    commit("uv.lock", "1")
    commit(FILE, '[environment]\nsetup = ["uv", "sync"]')
    topic = bot.start().ask()
    assert bot.done(topic) == "has a mistake"
    assert re.search(
        r"(?s)`\.forgebot\.toml`.*environment\.setup\[0\]: expected", bot.answers(topic)[0]
    )
    assert '["uv", "sync", "--frozen"]' in environment("suggest")
    assert "setup[0]: expected" in environment("build", status=1)

    commit(FILE, described(setup=[["sh", "-c", INSTALL]])[FILE])
    bot.tell(topic, "again")
    assert bot.done(topic, run=2) == f"plain=yes secret= lock=1\n{LIMITED}"
    assert "not pushed" not in bot.statuses(topic)[-1].lower()

    # A merge has the host look at once, where it would otherwise take up to a minute.
    tip = commit("uv.lock", "2")
    bot.site.commit(bot.project, "other", "", new_branch="other")
    bot.site.set_open(bot.alice, bot.site.open_pull(bot.alice, bot.project, "other"), False)
    store = bot.bridge.home / ".local/share/forgebot/environments"

    def built():
        with suppress(FileNotFoundError):
            return [
                json.loads(each.read_text())["commit"] for each in store.glob("*/*/result.json")
            ]

    until(lambda: built() == [tip], "the new build to replace the old", 120)
    assert bot.done(bot.ask()) == f"plain=yes secret= lock=2\n{LIMITED}"
    assert "ready" in environment("show")

    commit(FILE, described(setup=[["sh", "-c", "echo no compiler; exit 2"]])[FILE])
    until(lambda: not rows("session IS NOT NULL"), "the idle build to be closed")
    assert "no compiler" in environment("build", status=1)
    assert bot.done(broken := bot.ask()).endswith("no compiler")
    assert "⚠️ The environment is not ready" in bot.statuses(broken)[0]
    assert [bool(each["error"]) for each in builds()] == [True, False]
    assert "dropped" in environment("drop")
    assert not list(store.iterdir())

    commit(FILE, described(setup=[["touch", "made"]])[FILE])
    assert "Built in" in environment("build")
    bot.stop_gateway()
    with closing(sqlite3.connect(bot.private / "data/forgebot.sqlite3")) as database, database:
        database.execute("UPDATE environments SET used_at = 0, due_at = 0")
    bot.start_gateway()
    until(lambda: not list(store.iterdir()), "retention")
