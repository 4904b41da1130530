"""Backup and restore keep every thread, and overwrite nothing."""

import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from forgebot.app.upkeep import backups
from forgebot.config.load import load
from forgebot.errors import ForgebotError
from forgebot.store import flags
from forgebot.store.database import DATABASE_NAME, Database
from tests.support.waiting import until


def test_a_backup_made_while_running_brings_every_thread_back(separated, sudo, tmp_path):
    bot, saved = separated, tmp_path / "backups/one"
    bot.script('case "$PROMPT" in *SLOW*) await backup;; esac; echo >> runs; wc -l < runs')
    bot.forge["poll_seconds"] = 0.5
    (bot.private / "home.token").write_text(bot.forge["token"])
    bot.forge["token"] = {"file": "home.token"}
    bot.start()
    finished = bot.ask()
    bot.done(finished)
    running = bot.ask("SLOW")
    bot.reached("backup")
    assert bot.forgebot("pause").returncode == 0
    queued = bot.ask()
    bot.status(queued, "paused")
    until(lambda: bot.thread(finished)["state"] == "idle")
    threads = {(thread["ref"], thread["state"]) for thread in bot.state()["threads"]}

    assert "Threads: 3" in sudo(bot, "backup", saved).stdout
    files = {str(path.relative_to(saved)): path for path in saved.rglob("*") if path.is_file()}
    assert set(files) == {DATABASE_NAME, "config/forgebot.toml", "config/home.token"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in files.values()} == {0o600}
    assert "a gateway is running" in sudo(bot, "restore", "--replace", saved).stderr

    bot.stop_gateway(kill=True)
    assert "already holds data" in sudo(bot, "restore", saved).stderr
    shutil.rmtree(bot.private / "data")
    assert "Threads: 3" in sudo(bot, "restore", saved).stdout
    assert {path.owner() for path in bot.private.rglob("*")} == {bot.gateway_account.name}
    bot.start_gateway()
    assert {(thread["ref"], thread["state"]) for thread in bot.state()["threads"]} == threads

    bot.release("backup")
    assert bot.forgebot("resume").returncode == 0
    assert bot.done(running) == bot.done(queued) == "1"
    bot.tell(finished, "again")
    assert bot.done(finished, run=2) == "2"
    assert [len(bot.answers(issue)) for issue in (finished, running, queued)] == [2, 1, 1]


class Home:
    """A config and a database, with no gateway."""

    def __init__(self, folder):
        self.config, self.saved = folder / "forgebot.toml", folder / "saved"
        self.config.write_text(
            'server.data_dir = "data"\n[forges.home]\nkind = "gitea"\nurl = "http://forge"\n'
            'token = "t"\nallowed_users = ["a"]\nallowed_repos = ["a/b"]\n'
        )
        self.settings = load(self.config)
        self.database = folder / "data" / DATABASE_NAME
        Database(self.database.parent).close()

    def back_up(self):
        return backups.back_up(self.settings, self.config, self.saved)

    def restore(self, *, replace=False, **options):
        return backups.restore(self.settings, self.config, self.saved, replace=replace, **options)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


UNREAD = (
    "INSERT INTO deliveries (forge, kind, polled, payload, received_at, due_at, tries, error) "
    "VALUES ('home', 'issues', 0, '', 0, 0, 0, '')"
)


def test_a_new_installations_empty_database_gives_way(home):
    sql(home.database, UNREAD)
    home.back_up()
    sql(home.database, "DELETE FROM deliveries")
    assert home.restore().set_aside is None
    assert sql(home.database, "SELECT kind FROM deliveries") == [("issues",)]


async def test_a_restore_can_hold_runs_back_and_leaves_the_backup_as_it_was(home):
    home.back_up()
    before = (home.saved / DATABASE_NAME).read_bytes()
    for paused in (True, False):
        home.restore(paused=paused)
        with closing(Database(home.database.parent)) as db:
            assert await db.read(flags.is_paused) is paused
    assert (home.saved / DATABASE_NAME).read_bytes() == before


QUESTION = (
    "INSERT INTO questions (id, asker, title, detail, options, takes_any_text, asked_at, state, "
    "answer, remark) VALUES ('q', 'script', 'Deploy?', '', '[]', 1, 0, 'open', '', '')"
)
JOB = (
    "INSERT INTO rule_jobs (rule, state, repo, topic, by_stranger, forced, at, tries, error) "
    "VALUES ('nightly', 'waiting', 'a/b', '', 0, 0, 0, 0, '')"
)


@pytest.mark.parametrize("work", [UNREAD, QUESTION, JOB, None])
def test_one_that_may_hold_a_request_is_only_ever_set_aside(home, work):
    home.back_up()
    sql(home.database, work) if work else home.database.write_text("garbage " * 999)
    before = home.database.read_bytes()
    with pytest.raises(ForgebotError, match="already holds data"):
        home.restore()
    assert home.database.read_bytes() == before
    assert (home.restore(replace=True).set_aside / DATABASE_NAME).read_bytes() == before
    assert sql(home.database, "SELECT kind FROM deliveries") == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "is not a backup"),
        (lambda path: path.write_bytes(b""), "not a database of forgebot's"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "malformed|damaged"),
        (lambda path: sql(path, "UPDATE alembic_version SET version_num = 'x'"), "newer release"),
    ],
)
def test_a_bad_backup_is_refused_before_anything_moves(home, spoil, cause):
    home.back_up()
    spoil(home.saved / DATABASE_NAME)
    before = {path: path.read_bytes() for path in home.database.parent.iterdir()}
    with pytest.raises(ForgebotError, match=cause):
        home.restore(replace=True)
    assert {path: path.read_bytes() for path in home.database.parent.iterdir()} == before


def test_a_backup_never_overwrites_another_and_a_failed_one_leaves_nothing(home):
    home.back_up()
    with pytest.raises(ForgebotError, match="not empty"):
        home.back_up()
    shutil.rmtree(home.saved)
    home.database.write_text("garbage " * 999)
    with pytest.raises(ForgebotError, match="not a database"):
        home.back_up()
    assert not home.saved.exists()


def test_a_restore_reuses_no_id_closes_forgotten_runs_and_replays_no_reset(bot):
    bot.script('case "$PROMPT" in *SLOW*) await slow;; esac; echo >> runs; wc -l < runs')
    bot.start()
    saved, old = bot.private / "saved", bot.ask()
    assert bot.done(old) == "1"
    until(lambda: bot.thread(old)["state"] == "idle")
    assert bot.forgebot("backup", str(saved)).returncode == 0
    bot.tell(old, "/reset")
    bot.answer(old, 2)
    bot.tell(old, "SLOW")
    bot.reached("slow")
    bot.status(old, "Running", run=2)
    forgotten = bot.thread(old)["run"]

    bot.stop_gateway(kill=True)
    assert bot.forgebot("restore", "--replace", "--paused", str(saved)).returncode == 0
    bot.forge["poll_seconds"] = 0.5
    bot.start_gateway()
    bot.status(old, "Cancelled.*restored from a backup", run=2)
    bot.status(old, "paused", run=3)
    assert bot.thread(old)["run"] != forgotten
    assert "the /reset was written before a backup was restored" in bot.log

    bot.release("slow")
    assert bot.forgebot("resume").returncode == 0
    bot.done(old, run=3)
    assert "**Done**" in bot.statuses(old)[0]
    assert sum("forgotten" in answer for answer in bot.answers(old)) == 1
    assert "ended before it was ready" not in bot.log
