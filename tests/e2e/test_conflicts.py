"""Conflicts on a real Gitea, with a webhook that has no push events and with polling off."""

import subprocess

from tests.support.waiting import PATIENCE, until

# A request names the file to add. In a round, the agent of `stuck` only claims success, and that
# of `shared` first tries to rewrite its branch.
AGENT = """
    file=$(sed -n 's/.* add the file //p' <<< "$PROMPT" | tail -1)
    if ! merge=$(grep -o 'git merge origin/[a-z]*' <<< "$PROMPT"); then
        echo ours > $file; git add $file; git commit -qm $file; git push -q origin HEAD
        exec forgebot-agent pr --title "WIP: $file" < /dev/null
    fi
    [ -e stuck ] && echo "All resolved." && exit
    git fetch -q origin
    if [ -e shared ]; then
        git push -f origin $(git commit-tree -m Squashed -p origin/main HEAD^{tree}):$(
            git branch --show-current) 2> $SHARED/forced
    fi
    $merge -q -X ours -m Merge >&2 && git push -q origin HEAD && echo Merged.
"""


def test_one_push_to_the_base_meets_five_drafts(bot, site):
    bot.runs["conflict_rounds"] = 1
    bot.host["capacity"] = 5
    bot.script(AGENT)
    bot.start()
    names = ["apart", "plain", "shared", "stuck", "stopped"]
    issues = {name: bot.ask(f"add the file {name}") for name in names}
    for issue in issues.values():
        bot.done(issue)
    branches = {name: f"forgebot/{issue.number}" for name, issue in issues.items()}
    by_branch = site.pulls(bot.project)
    pulls = {name: by_branch[branch] for name, branch in branches.items()}
    theirs = site.commit(bot.project, "by-alice", "x", branch=branches["shared"])
    bot.tell(pulls["stopped"], "/stop")
    stopped = bot.answer(pulls["stopped"])

    script = f"""git clone -q "$0" push && cd push && for f in {" ".join(names[1:])}; do
        echo theirs > $f; done && git add . &&
        git -c user.name=A -c user.email=a@example.test commit -qm Theirs && git push -q"""
    url, env = site.clone_url(bot.project, bot.alice), bot.installed.env(HOME=str(bot.folder))
    subprocess.run(["sh", "-c", script, url], cwd=bot.folder, env=env, check=True)

    def said(name, words):
        def found():
            return any(words in text for text in bot.answers(pulls[name]))

        until(found, f"{words} on {name}", 2 * PATIENCE, pause=1)
        return bot.answers(pulls[name])

    for name in ("plain", "shared"):
        notice, answer = said(name, "**Resolved.**")
        assert (notice.endswith(f"- `{name}`"), answer) == (True, "Merged.")
    notice, claim, truth = said("stuck", "still there after 1 round")
    assert "conflicts with `main`.\n\n- `stuck`" in notice
    assert (claim, "A person needs to look" in truth) == ("All resolved.", True)
    assert "would rewrite a person's commit" in (bot.shared / "forced").read_text()
    assert {theirs, bot.git("rev-parse", "main")} < {
        *bot.git("rev-list", branches["shared"]).split()
    }
    assert (bot.answers(pulls["apart"]), bot.answers(pulls["stopped"])) == ([], [stopped])
    with bot.database() as db:
        query = "SELECT opened_at, ended_at FROM runs WHERE requester_id = 'conflict' ORDER BY 1"
        times = [time for run in db.execute(query) for time in run]
    assert (len(times), times) == (6, sorted(times))
