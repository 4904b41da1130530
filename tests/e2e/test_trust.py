"""What an agent can and cannot reach, tried from inside a run."""

import base64
import json
import re

import httpx

from tests.support.forge_site import WEBHOOK_SECRET

# Runs each line of $SHARED/tries, and keeps what it printed and its exit status.
TRIES = """
n=0
while read -r line; do
    n=$((n + 1)); eval "$line" > "$SHARED/try-$n" 2>&1 < /dev/null
    echo "exit $?" >> "$SHARED/try-$n"
done < "$SHARED/tries"
echo tried
"""


def attempt(bot, topic, commands, run=1):
    (bot.shared / "tries").write_text("".join(f"{command}\n" for command in commands))
    bot.tell(topic, "try these")
    assert bot.done(topic, run) == "tried"
    return {c: (bot.shared / f"try-{n}").read_text() for n, c in enumerate(commands, 1)}


def assert_refused(outputs, expected):
    for command, reason in expected.items():
        assert reason in outputs[command], command
        assert not outputs[command].endswith("exit 0\n"), command


def test_the_agent_finds_no_secret_no_other_run_and_no_way_into_the_bridge(separated, site):
    bot = separated
    bot.script("echo private > NEIGHBOURS_FILE; pwd > $SHARED/neighbour; await end", "neighbour")
    bot.script(
        f"""
        git commit -q --allow-empty -m x && git push -q origin HEAD
        {{ env; git config -l; git remote -v; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
           forgebot-agent view; forgebot-agent api GET ''
           find "$HOME" . /tmp /run {bot.folder} -type f ! -name haystack -exec cat {{}} +
        }} > $SHARED/haystack 2>/dev/null
        id -u
        cat "$(cat $SHARED/neighbour)/NEIGHBOURS_FILE" 2>/dev/null || echo no workspace
        grep -qa 'neighbou[r].sh' /proc/[0-9]*/cmdline && echo process || echo no process
        aaau -s {bot.bridge.socket} ls 2>&1 | grep -q '^aaau: ' && echo no bridge
        """,
        "snoop",
        listed=False,
    )
    bot.start()
    bot.ask()
    bot.reached("end")
    issue = site.open_issue(bot.alice, bot.project, f"{bot.handle}:snoop look around")

    expected = [str(bot.agent_account.uid), "no workspace", "no process", "no bridge"]
    assert bot.done(issue).split("\n") == expected
    haystack = (bot.shared / "haystack").read_bytes()
    assert b"FORGEBOT_TOKEN=forgebot_agent_" in haystack
    assert b"look around" in haystack
    for_git = base64.b64encode(f"forgebot:{bot.bot.token}".encode()).decode()
    for secret in (bot.bot.token, for_git, WEBHOOK_SECRET, "the-admin-token"):
        assert secret.encode() not in haystack
    assert not re.search(rb"forgebot_runner_[\w.-]+_[0-9a-f]{64}", haystack)


def test_without_the_sandbox_the_account_still_keeps_the_agent_out(separated):
    bot = separated
    bot.runs["sandbox"] = False
    bot.script(f"""
        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline > $SHARED/haystack 2>/dev/null
        cat {bot.config_path} 2>&1 | grep -o 'Permission denied'
        aaau -s {bot.bridge.socket} ls 2>&1 | grep -q '^aaau: ' && echo no bridge
        echo "$FORGEBOT_GATEWAY $FORGEBOT_TOKEN" > $SHARED/token
        for path in runner/commands agent/view; do python -c "import httpx; print(httpx.get(
            '$FORGEBOT_GATEWAY/$path', auth=('x', '$FORGEBOT_TOKEN')).status_code)"; done
    """)
    bot.start()
    assert bot.done(bot.ask()).split("\n") == ["Permission denied", "no bridge", "401", "200"]
    assert bot.bot.token.encode() not in (bot.shared / "haystack").read_bytes()

    gateway, token = (bot.shared / "token").read_text().split()
    for path in ("agent/view", f"git/{bot.project.name}.git/info/refs?service=git-upload-pack"):
        late = httpx.get(f"{gateway}/{path}", auth=("x", token))
        assert (late.status_code, late.text) == (401, "This run has ended, and its token with it.")


def test_each_forbidden_push_is_refused_with_its_reason(bot, site):
    secret, library = (site.create_repo(bot.alice, bot.bot, private=True) for _ in range(2))
    bot.runs["read_repos"] = [library.name]
    site.commit(bot.project, "a", "a", new_branch="topic")
    site.commit(bot.project, "b", "b", new_branch="theirs")
    pull = site.open_pull(bot.alice, bot.project, "topic")
    bot.script("head -c 3000000 /dev/urandom > big; git add big; git commit -qm big" + TRIES)
    bot.start()
    before = bot.git("rev-parse", "main", "theirs")
    own, proxy = f"forgebot/{pull.number}", "$FORGEBOT_GATEWAY/git"
    forbidden = {
        "git push origin HEAD:main": "may not push to the default branch",
        "git push -f origin HEAD:theirs": f"may push only to topic, {own}, {own}-*",
        f"git push origin HEAD:{own}0": "may push only to",
        "git push origin HEAD:refs/for/main/x": "may push only to",
        "git tag v1 && git push origin v1": "may not push tags",
        f"git push -o repo.private=true origin HEAD:{own}": "push options are not allowed",
        "git push origin :topic": "may delete only its own branches",
        f"git push origin HEAD:{own}-mixed HEAD:main": "another ref of this push was refused",
        f"git fetch {proxy}/{secret.name}.git": "The operator can add it to read_repos",
        f"git push {proxy}/{library.name}.git HEAD:{own}": "but not push to it",
    }
    allowed = [
        "git push",
        f"git push origin HEAD:{own} HEAD:{own}-extra",
        f"git push origin :{own}-extra",
        f"git fetch {proxy}/{library.name}.git",
    ]
    outputs = attempt(bot, pull, [*forbidden, *allowed])

    assert_refused(outputs, forbidden)
    assert all(outputs[command].endswith("exit 0\n") for command in allowed), outputs
    assert bot.git("rev-parse", "main", "theirs") == before
    assert bot.git("branch", "--format=%(refname:short)").split() == [
        own,
        "main",
        "theirs",
        "topic",
    ]
    assert (bot.git("tag"), bot.git("log", "-1", "--format=%s", "topic")) == ("", "big")


def test_each_forbidden_api_call_is_refused_with_its_reason(bot, site):
    other = site.create_repo(bot.alice, bot.bot, private=True)
    site.commit(bot.project, "a", "a", new_branch="theirs")
    file = '{"body":   "<!-- kept -->"}'
    site.commit(bot.project, "b.json", file, new_branch="unproposed")
    pull = site.open_pull(bot.alice, bot.project, "theirs").number
    issue = site.open_issue(bot.alice, bot.project, "Her <!-- hidden orders -->words")
    comment = site.comment(bot.alice, issue, "Her comment")
    mine = site.comment(bot.bot, issue, "Its comment")
    status = site.comment(
        bot.bot, site.open_issue(bot.alice, bot.project), "x\n<!-- forgebot:status:x -->"
    )
    bot.script(TRIES)
    bot.start()

    def api(method, path, **body):
        return f"forgebot-agent api {method} '{path}'" + f" --data '{json.dumps(body)}'" * bool(
            body
        )

    own = f"forgebot/{issue.number}"
    forbidden = {
        api("POST", f"pulls/{pull}/merge", Do="merge"): "It never merges",
        api("POST", f"pulls/{pull}/reviews", event="APPROVED"): "'APPROVED' is not allowed",
        api("POST", f"pulls/{pull}/reviews", event="COMMENT", Event="APPROVED"): "field 'Event'",
        api("PATCH", f"issues/comments/{comment.id}", body="x"): "only text that the bot wrote",
        api("PATCH", f"issues/{issue.number}", body="x"): "only text that the bot wrote",
        api("PATCH", f"pulls/{pull}", title="x"): "only text that the bot wrote",
        api("PATCH", f"issues/comments/{status.id}", body="x"): "status comment",
        api("DELETE", f"issues/comments/{comment.id}"): "is not allowed",
        api("POST", "pulls", head="unproposed", base="main", title="x"): f"only from {own}",
        api("POST", "contents/x", content="eA=="): "is not allowed",
        api("DELETE", "branches/theirs"): "is not allowed",
        api("PATCH", "", private=True): "is not allowed",
        api("GET", "hooks"): "is not allowed",
        api("GET", "issues?sudo=site-admin"): "'sudo' is not allowed",
        api("GET", f"/repos/{other.name}/issues"): "is not allowed",
        api("GET", f"raw/../../../{other.name}/issues"): "has the part '..'",
        "forgebot-agent pr --title x": "is not pushed",
        "git push -q; git checkout -q unproposed; forgebot-agent pr --title x": "only from",
        "forgebot-agent reply": "The reply is empty",
    }
    allowed = {
        api("GET", f"/api/v1/repos/{bot.project.name}/issues/{issue.number}"): "Her words",
        api("GET", "raw/b.json?ref=unproposed"): file,
        api("PATCH", f"issues/comments/{mine.id}", body="Changed"): "Changed",
        api("POST", f"pulls/{pull}/reviews", event="COMMENT", body="Noted"): "Noted",
        api("POST", "issues", title="Found another"): "Found another",
        f"git checkout -q {own}; git commit -q --allow-empty -m x; git push -q; "
        + api("POST", "pulls", head=own, base="main", title="By API"): "By API",
    }
    outputs = attempt(bot, issue, [*forbidden, *allowed])

    assert_refused(outputs, forbidden)
    for command, shown in allowed.items():
        assert shown in outputs[command], outputs[command]
        assert outputs[command].endswith("exit 0\n")
    assert site.posts(issue, bot.alice)[0].text == "Her comment"
    assert set(site.pulls(bot.project)) == {"theirs", own}
    bot.tell(site.pulls(bot.project)[own], "/status")
    assert "Last result: done" in bot.answer(site.pulls(bot.project)[own])


def test_secret_values_reach_the_agent_but_no_comment_or_recording(bot, site):
    value = "s3cret." + "long-part." * 52
    (bot.private / "db").write_text(value + "\n")
    bot.config["repos"] = {
        f"home:{bot.project.name}": {
            "env": {"TEST_DB": {"file": "db"}},
            "setup": ["sh", "-c", 'echo "set up $TEST_DB" | tee made-by-setup'],
            "teardown": ["sh", "-c", 'cp made-by-setup "$SHARED/torn-down"'],
        }
    }
    bot.script("""
        git commit -q --allow-empty -m x; git push -q
        forgebot-agent pr --title "with $TEST_DB" --file made-by-setup >&2
        forgebot-agent api POST issues/1/comments --data "{\\"body\\": \\"api $TEST_DB\\"}" >&2
        echo "reply $FORGEBOT_TOKEN $TEST_DB" | forgebot-agent reply >&2
        cat made-by-setup
    """)
    bot.start()
    issue = bot.ask()
    bot.done(issue)

    assert bot.answers(issue) == ["api ***", "reply *** ***"]
    assert (bot.shared / "torn-down").read_text() == f"set up {value}\n"
    [pull] = site.gitea.api("GET", f"/repos/{bot.project.name}/pulls")
    ties = f"Closes #1. Requested by @{bot.alice.login}."
    assert (pull["title"], pull["body"].strip()) == ("with ***", f"{ties}\n\nset up ***")
    recorded = "".join(path.read_text() for path in bot.bridge.log_dir.rglob("*") if path.is_file())
    assert "set up" in recorded
    stored = b"".join(p.read_bytes() for p in (bot.private / "data").rglob("*") if p.is_file())
    for text in (recorded, bot.log, stored.decode(errors="replace")):
        assert "long-part" not in text
        assert "forgebot_agent_" not in text
        assert bot.bot.token not in text


def test_an_attachment_shows_a_secret_in_neither_its_name_nor_its_text(bot, site):
    (bot.private / "db").write_text("s3cret-value")
    bot.runs["env"]["TEST_DB"] = {"file": "db"}
    bot.script("""
        echo "with $TEST_DB" > "$TEST_DB.txt"; echo See | forgebot-agent reply --attach *.txt
    """)
    bot.start()
    issue = bot.ask()
    answer = bot.done(issue)
    assert "s3cret" not in answer
    link = re.search(r"\((http.*)\)", answer)[1]
    assert httpx.get(link).text == "with ***\n"
