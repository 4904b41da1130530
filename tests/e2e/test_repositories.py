"""Repositories and people as they really are: forked, renamed, odd and large."""

import base64
import re
import subprocess

import pytest

from tests.support.waiting import until

WORK = """
git branch --show-current; echo $RANDOM >> work; git add -A; git commit -qm Work
git push -q origin HEAD && forgebot-agent pr --title Work < /dev/null > /dev/null
"""


def test_a_private_repository_with_a_submodule_and_lfs(deploy, accounts, site):
    bot = deploy(accounts, private=True)
    library = site.create_repo(bot.alice, bot.bot, private=True)
    site.commit(library, "lib.txt", "from the library")
    bot.runs["read_repos"] = [library.name]
    signed = site.clone_url(library, bot.alice)
    shell(
        bot,
        f"""
        git config --global url.{signed}.insteadOf {site.clone_url(library)}
        git lfs install; git clone {site.clone_url(bot.project, bot.alice)} seed; cd seed
        git submodule add {site.clone_url(library)} lib; git lfs track '*.bin'; echo large > a.bin
        git add -A; git commit -m Seed; git push
        """,
    )
    bot.script("""
        cat a.bin lib/lib.txt; head -c 3000000 /dev/zero >> a.bin; git commit -qam Grow
        GIT_TRACE=1 GIT_CURL_VERBOSE=1 GIT_TRACE_REDACT=0 LFS_DEBUG_HTTP=1 \
            git push > $SHARED/trace 2>&1
    """)
    bot.start()
    issue = bot.ask()
    assert bot.done(issue) == "large\nfrom the library"
    trace = (bot.shared / "trace").read_text(errors="replace")
    assert "Forgebot-Ticket" in trace
    sent = [base64.b64decode(each) for each in re.findall(r"Basic ([\w+/=]{20,})", trace)]
    assert any(b"forgebot_agent_" in each for each in sent)
    assert not any(bot.bot.token.encode() in each for each in (trace.encode(), *sent))
    branch = f"forgebot/{issue.number}"
    assert "size 3000006" in bot.git("show", f"{branch}:a.bin")
    assert (
        shell(bot, f"cd seed; git fetch -q; git checkout -q {branch}; wc -c < a.bin") == "3000006"
    )


def shell(bot, script):
    home = bot.folder / "person"
    home.mkdir(exist_ok=True)
    who = {
        f"GIT_{role}_{field}": "x"
        for role in ("AUTHOR", "COMMITTER")
        for field in ("NAME", "EMAIL")
    }
    env = bot.installed.env(HOME=str(home), **who)
    return subprocess.check_output(["sh", "-ec", script], cwd=home, env=env, text=True).strip()


@pytest.fixture
def fork(bot, site):
    site.commit(bot.project, "CLAUDE.md", "trusted")
    fork = site.fork(site.create_user("stranger"), bot.project)
    site.commit(fork, "AGENTS.md", "a stranger's orders")
    return fork


def test_a_fork_is_taken_as_the_requester_saw_it_and_answered_with_a_companion(bot, site, fork):
    pull = site.open_pull(fork.owner, bot.project, "main", "<!-- hidden -->Shown", fork=fork)
    seen = bot.git("rev-parse", f"refs/pull/{pull.number}/head")
    site.attach(bot.alice, pull, "notes.txt", b"attached words")
    bot.script(f"""
        git rev-parse HEAD; ls | xargs; forgebot-agent view > $SHARED/view
        cat $TMPDIR/attachments/*; echo
        {WORK}
    """)
    bot.start(bridge=False)
    bot.tell(pull, "finish this")
    bot.status(pull, "Queued")
    site.commit(fork, "sneaked", "after the mention")
    until(lambda: bot.git("rev-parse", f"refs/pull/{pull.number}/head") != seen)
    bot.bridge.start()

    branch = f"forgebot/{pull.number}"
    assert bot.done(pull).split("\n") == [seen, "CLAUDE.md README.md", "attached words", branch]
    assert f"from commit {seen[:10]}" in bot.statuses(pull)[0]
    assert branch in site.pulls(bot.project)
    assert bot.git("diff", "--name-only", seen, branch) == "work"
    view = (bot.shared / "view").read_text()
    assert f"## {fork.owner.login} (NOT an allowed user" in view
    assert f"## {bot.alice.login}, comment" in view
    assert "> Shown" in view
    assert "hidden" not in view


def test_a_fork_that_allows_it_is_pushed_to_and_none_runs_without_the_sandbox(bot, site, fork):
    site.commit(fork, "change", "text", new_branch="topic")
    pull = site.open_pull(fork.owner, bot.project, "topic", fork=fork)
    path = f"/repos/{bot.project.name}/pulls/{pull.number}"
    site.gitea.api("PATCH", path, {"allow_maintainer_edit": True}, user=fork.owner)
    bot.script("""
        git commit -q --allow-empty -m Mended; echo report > report.txt
        push=$(grep -o 'git push http[^`]*' <<< "$PROMPT"); $push && ! ${push%:*}:other 2> said &&
        forgebot-agent reply --attach report.txt --file said
    """)
    bot.start()
    bot.tell(pull, "mend this")
    answer = bot.done(pull)
    assert "may push only to topic" in answer
    assert "[report.txt](" in answer
    assert bot.git("log", "-1", "--format=%s", "topic", project=fork) == "Mended"

    bot.stop_gateway()
    bot.runs["sandbox"] = False
    bot.start_gateway()
    bot.tell(pull, "again")
    bot.status(pull, "Failed", 2)
    assert "only in the sandbox" in bot.answer(pull, 2)


def test_odd_branches_and_an_empty_repository(deploy, site):
    bot = deploy(default_branch="trunk")
    odd = "fix/ü#1+a$(b)'"
    shell(bot, f"git clone -q {site.clone_url(bot.project, bot.alice)} seed")
    seed = 'cd seed; git commit -q --allow-empty {} -m {}; git push -qf origin "HEAD:refs/heads/{}"'
    quoted = odd.replace("$", "\\$")
    shell(bot, seed.format("", "First", quoted))
    pull = until(lambda: open_pull(site, bot, odd))
    empty = site.create_repo(bot.alice, bot.bot, empty=True)
    bot.script(
        "git log -1 --format=%s; git commit -q --allow-empty -m Work; git push -q; "
        "git branch --show-current"
    )
    bot.start()
    site.add_webhook(empty, f"{bot.url}/webhooks/home")

    bot.tell(pull, "go")
    assert bot.done(pull) == f"First\n{odd}"
    shell(bot, seed.format("--amend", "Rewritten", quoted))
    bot.tell(pull, "again")
    assert bot.done(pull, 2) == f"Rewritten\n{odd}"
    shell(bot, f'cd seed; git push -q origin ":{quoted}"')
    bot.tell(pull, "after its branch is gone")
    assert bot.done(pull, 3).endswith(f"forgebot/{pull.number}")

    assert bot.done(issue := bot.ask(project=empty)) == "forgebot/1"
    assert "The repository is empty" in bot.statuses(issue)[0]
    assert "needs a first commit on main" in bot.statuses(issue)[0]
    assert bot.git("for-each-ref", project=empty) == ""


def open_pull(site, bot, branch):
    """The forge learns of a pushed branch a moment later."""
    listed = site.gitea.api("GET", f"/repos/{bot.project.name}/branches")
    return any(b["name"] == branch for b in listed) and site.open_pull(
        bot.alice, bot.project, branch
    )


def test_renames_keep_threads_and_rights_and_a_newcomer_gets_none(bot, site):
    member, owner = site.create_user("member"), site.create_user("owner")
    bot.forge["allowed_teams"] = [site.create_team(owner, [member, bot.bot])]
    bot.script(f"cat work 2>/dev/null | wc -l; {{ {WORK} }} > /dev/null")
    bot.start()
    issue = bot.ask()
    assert bot.done(issue) == "0"

    old_login, old_name = bot.alice.login, bot.project.name.partition("/")[2]
    site.transfer_repo(bot.project, owner)
    site.rename_repo(bot.project)
    site.rename_user(bot.alice)
    newcomer = site.create_user(login=old_login)
    theirs = site.create_repo(newcomer, bot.bot, name=old_name)
    site.add_webhook(theirs, f"{bot.url}/webhooks/home")
    refused = bot.ask(project=theirs)
    site.comment(newcomer, issue, f"{bot.handle} it is me")
    bot.tell(issue, "again")
    assert bot.done(issue, 2) == "1"
    site.comment(member, issue, f"{bot.handle} from the team")
    assert bot.done(issue, 3) == "2"

    assert [thread["ref"] for thread in bot.state()["threads"]] == [bot.ref(issue)]
    assert site.posts(refused, bot.bot) == []
    assert bot.log.count("the name belonged to another") == 2


def test_a_pull_request_shows_its_own_change_and_checks_after_its_base_moved(bot, site):
    head = site.commit(bot.project, "change", "text", new_branch="topic")
    pull = site.open_pull(bot.alice, bot.project, "topic")
    for name in ("later", "latest"):
        site.commit(bot.project, name, "text")
    site.set_check(bot.project, head, "unit", "failure", "2 of 9 failed")
    bot.script("""
        git diff --name-only origin/main...HEAD; git rev-list --count HEAD..origin/main
        git commit -q --allow-empty -m Unpushed; forgebot-agent checks --logs
    """)
    bot.start()
    bot.tell(pull, "why does it fail?")
    changed, behind, heading, check, log = bot.done(pull).split("\n")
    assert (changed, behind, heading) == ("change", "2", f"Checks of {head[:10]}:")
    assert check.startswith("failure: unit. 2 of 9 failed")
    assert log == "(The forge holds no log for it.)"
