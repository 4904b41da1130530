"""A pull request's ties to its issue and its requester, on a real Gitea."""

from forgebot.errors import skip_on_status
from tests.support.review_requests import requests_for_review
from tests.support.waiting import until

AGENT = """
work() { echo "$1" >>notes; git add notes; git commit -qm "$1"; git push -q origin HEAD; }
pr() { forgebot-agent pr "$@" </dev/null; }
case $PROMPT in
*DRAFT*)
    pr --update --title Early 2>&1
    work One; work Two
    echo 'This fixes #1.' | forgebot-agent pr --title Start --draft --partial >/dev/null
    pr --title Ignored 2>"$SHARED/notice" ;;
*READY*)
    echo 'All of it.' | forgebot-agent pr --update --title Whole --complete >&2
    pr --ready ;;
*Why*)
    for id in $(forgebot-agent view | sed -n 's/^## .*inline comment \\([0-9]*\\),.*/\\1/p'); do
        echo "About $id." | forgebot-agent reply --to "$id" >&2
    done
    echo Lost | forgebot-agent reply --to 999999 2>&1
    work Three
    echo 'Reworded.' | forgebot-agent pr --update >&2 ;;
*PARTIAL*)
    echo half >half; git add half; git commit -qm Half; git push -q origin HEAD
    pr --title Half >&2; pr --update --partial ;;
esac
"""


def test_from_a_draft_through_a_review_to_the_closed_issue(bot, site):
    bob = site.create_user("bob")
    alice, project = bot.alice, bot.project

    def api(method, path, body=None):
        return site.gitea.api(method, f"/repos/{project.name}/{path}", body, user=alice)

    def shown(pull):
        found = api("GET", f"pulls/{pull.number}")
        return found["title"], found["body"].strip()

    def merge(pull):
        def is_merged():
            with skip_on_status(405):  # Gitea is still looking for conflicts.
                api("POST", f"pulls/{pull.number}/merge", {"Do": "merge"})
                return True
            return False

        until(is_merged, "the merge")

    api("PUT", f"collaborators/{bob.login}", {"permission": "write"})
    bot.forge["allowed_users"].append(bob.login)
    bot.script(AGENT)
    bot.start()
    issue, asked = bot.ask("DRAFT"), f"Requested by @{alice.login}."
    refusal, url = bot.done(issue).splitlines()
    pull = site.pulls(project)["forgebot/1"]
    assert "no open pull request from forgebot/1" in refusal
    assert url == f"{site.url}/{project.name}/pulls/{pull.number}"
    assert "left as it was" in (bot.shared / "notice").read_text()
    assert shown(pull) == ("WIP: Start", f"Part of #1. {asked}\n\nThis relates to #1.")

    bot.tell(issue, "READY")
    bot.done(issue, 2)
    assert shown(pull) == ("Whole", f"Closes #1. {asked}\n\nAll of it.")
    assert until(lambda: requests_for_review(site, pull)) == [alice.login]

    record = "<!-- delivery record -->\n\nTests passed.\n\n<!-- end of delivery record -->"
    api("PATCH", f"pulls/{pull.number}", {"body": f"{shown(pull)[1]}\n\n{record}"})
    notes = [("notes", 1, "Why one?"), ("notes", 2, "Why two?")]
    notes = site.review(bob, pull, "Hm.", verdict="request_changes", inline=notes)
    bot.status(pull, r"\*\*Done\*\*")
    posts = [(each.line, each.text.partition("\n")[0]) for each in site.posts(pull, bot.bot)]
    assert {each for each in posts if each[0]} == {(n.line, f"About {n.id}.") for n in notes}
    assert any("no inline comment '999999'" in text for line, text in posts if not line)
    assert shown(pull) == ("Whole", f"Closes #1. {asked}\n\nReworded.\n\n{record}")
    until(lambda: len(requests_for_review(site, pull)) == 3, "both to be asked")
    assert sorted(requests_for_review(site, pull)) == [alice.login, alice.login, bob.login]
    credits = bot.git("log", "--format=%(trailers:separator=%x2C)", "main..forgebot/1")
    assert credits.splitlines() == [
        f"Co-authored-by: {each.login} <{each.login}@noreply.test>" for each in (bob, alice, alice)
    ]

    half = bot.ask("PARTIAL")
    bot.done(half)
    merge(site.pulls(project)[f"forgebot/{half.number}"])
    merge(pull)
    until(lambda: api("GET", "issues/1")["state"] == "closed", "the merge to close the issue")
    assert api("GET", f"issues/{half.number}")["state"] == "open"
