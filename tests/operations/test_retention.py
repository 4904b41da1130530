"""What `gc` and the gateway's own rounds remove, and what they spare."""

import fcntl
import json
import shutil
import subprocess
from pathlib import Path

from tests.support.waiting import until

PUSH = "echo a > a && git add a && git commit -qm a && git push -q origin HEAD"


def closed(bot, *issues):
    for issue in issues:
        bot.site.set_open(bot.alice, issue, False)

    def is_known(issue):
        with bot.database() as db:
            query = "SELECT closed_at FROM aliases WHERE ref = ?"
            return db.execute(query, [bot.ref(issue)]).fetchone()[0]

    until(lambda: all(map(is_known, issues)), "the gateway to hear of it")


def worked_on(bot, **commands):
    """Issues in whose workspaces these ran, and those workspaces."""
    bot.script('eval "$(echo "$PROMPT" | sed -n "s/.*DO: //p")" >&2; pwd')
    bot.start()
    issues = {name: bot.ask(f"DO: {command}") for name, command in commands.items()}
    folders = {name: Path(bot.done(issue)) for name, issue in issues.items()}
    until(lambda: all(thread["state"] == "idle" for thread in bot.state()["threads"]))
    return issues, folders


def test_gc_shows_its_plan_and_spares_all_that_exists_nowhere_else(separated, sudo):
    bot = separated
    spy = 'git config filter.spy.clean "touch ~/.local/share/forgebot/escaped ~/ran; cat"'
    issues, folders = worked_on(
        bot,
        pushed=f"{PUSH}; echo junk >> .git/info/exclude; mkdir -p junk/x; chmod 500 junk",
        open=PUSH,
        live="true",
        unpushed="git switch -qc side; git commit -q --allow-empty -m b; git switch -q -",
        dirty=f"{spy}; echo '* filter=spy' > .git/info/attributes; sed -i 's/#/!/' README.md",
        stashed="echo more >> README.md; git stash -q",
        broken="rm .git/HEAD",
    )
    closed(bot, *(issue for name, issue in issues.items() if name != "open"))
    assert sudo(bot, "gc").stdout == "There is nothing to remove.\n"
    assert bot.bridge.audit(name="upkeep:tidy") == []

    bot.config["upkeep"] = {"workspace_days": 0}
    bot.write_config()
    root = folders["live"].parents[1]
    (bot.bridge.home / "ran").unlink(missing_ok=True)
    with (root / f"locks/workspace-{folders['live'].name}").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        plan = sudo(bot, "gc").stdout
        assert f"Would remove the workspace of {bot.ref(issues['pushed'])} (" in plan
        assert plan.count("Would remove") == 1
        assert all(folder.exists() for folder in folders.values())
        done = json.loads(sudo(bot, "gc", "--apply", "--json").stdout)

    reasons = {Path(each["path"]): each["kept_because"] for each in done["workspaces"]}
    assert "could not be read" in reasons.pop(folders["broken"])
    assert reasons == {
        folders["pushed"]: None,
        folders["live"]: "a session is using it",
        folders["unpushed"]: "it has work that was not pushed: 1 commit",
        folders["dirty"]: "it has uncommitted work: 'README.md'",
        folders["stashed"]: "it has a stash",
    }
    assert [name for name, folder in folders.items() if not folder.exists()] == ["pushed"]
    # The workspace's own filter ran, but only in the sandbox.
    assert (bot.bridge.home / "ran").exists()
    assert not (root / "escaped").exists()
    check = bot.agent_account.command("git", "-C", folders["unpushed"], "fsck", "--no-dangling")
    subprocess.run(check, check=True, env=bot.installed.env())
    assert bot.ref(issues["pushed"]) + " " not in sudo(bot, "gc").stdout
    assert {path.owner() for path in bot.private.rglob("*")} == {bot.gateway_account.name}

    bot.bridge.stop()
    failed = sudo(bot, "gc", "--apply")
    assert failed.returncode == 1
    assert "local could not be tidied: no server is listening" in failed.stdout


def test_work_inside_a_submodule_is_spared(bot, site):
    library = site.create_repo(bot.alice, bot.bot)
    bot.runs["read_repos"] = [library.name]
    add = f"git submodule -q add $FORGEBOT_GATEWAY/git/{library.name}.git lib"
    record = "git add -A; git commit -qm Lib; git push -q origin HEAD"
    ignore = "git config -f .gitmodules submodule.lib.ignore dirty"
    issues, folders = worked_on(
        bot,
        untouched=f"{add}; {record}",
        committed=f"{add}; git -C lib commit -q --allow-empty -m Mend; {record}",
        edited=f"{add}; {ignore}; {record}; echo more >> lib/README.md",
    )
    closed(bot, *issues.values())
    bot.config["upkeep"] = {"workspace_days": 0}
    bot.write_config()

    done = json.loads(bot.forgebot("gc", "--apply", "--json").stdout)
    assert {Path(each["path"]): each["kept_because"] for each in done["workspaces"]} == {
        folders["untouched"]: None,
        folders["committed"]: "its submodule 'lib' has work that was not pushed",
        folders["edited"]: "its submodule 'lib' has work that was not pushed",
    }
    assert [name for name, folder in folders.items() if not folder.exists()] == ["untouched"]


def test_the_gateway_tidies_by_itself_and_the_thread_can_go_on(bot):
    issues, folders = worked_on(bot, only=PUSH)
    conversations = folders["only"].parents[1] / "conversations" / folders["only"].name
    (conversations / "codex/sessions").mkdir(parents=True)
    issue, folder = issues["only"], folders["only"]
    closed(bot, issue)
    bot.stop_gateway()
    bot.config["upkeep"] = {"workspace_days": 0, "history_days": 1e-9}
    bot.start_gateway()
    until(lambda: "workspace removed" in bot.log, "retention")
    assert not folder.exists()
    assert list(folder.parents[1].glob("caches/*/*")) == []
    assert not conversations.exists()
    assert "history forgotten" in bot.log
    assert "done" in bot.forgebot("why", f"{folder.name}-1").stdout.lower()

    bot.tell(issue, "DO: cp a $SHARED/a")
    bot.done(issue, run=2)
    assert (bot.shared / "a").read_text() == "a\n"
    assert len(bot.answers(issue)) == 2


def test_a_reset_a_deleted_issue_and_a_forgotten_thread_leave_no_workspace(bot, site):
    draft = "echo draft > draft"
    issues, folders = worked_on(bot, reset=draft, deleted=PUSH, open=draft)
    root = folders["open"].parents[1]

    # With a floor that no disk meets, the host takes no runs.
    bot.stop_gateway()
    bot.config["upkeep"] = {"min_free_gb": 1e9}
    bot.start_gateway()
    with (root / f"locks/workspace-{folders['reset'].name}").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        bot.tell(issues["reset"], "/reset")
        until(lambda: len(bot.bridge.audit(name="upkeep:discard")) > 1, "a second try")
        assert folders["reset"].exists()
    until(lambda: not folders["reset"].exists(), "the workspace to go")

    # As a restore leaves them: on the host, and not in the database.
    for name, like in (("clean", "deleted"), ("dirty", "open"), ("bare", "open")):
        folders[name] = shutil.copytree(folders[like], root / "workspaces" / name)
        if name != "bare":
            shutil.copy(root / f"records/{folders[like].name}.json", root / f"records/{name}.json")
    site.gitea.api("DELETE", f"/repos/{bot.project.name}/issues/{issues['deleted'].number}")
    assert bot.forgebot("gc").stdout == "There is nothing to remove.\n"
    bot.config["upkeep"] = {"workspace_days": 0}
    bot.write_config()
    done = json.loads(bot.forgebot("gc", "--apply", "--json").stdout)
    reasons = {Path(each["path"]): each["kept_because"] for each in done["workspaces"]}
    assert "delete it by hand" in reasons.pop(folders["bare"])
    assert reasons == {
        folders["deleted"]: None,
        folders["clean"]: None,
        folders["dirty"]: "it has uncommitted work: 'draft'",
    }
    assert [name for name in folders if folders[name].exists()] == ["open", "dirty", "bare"]
