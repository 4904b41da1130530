"""The checks on a push, with a real checkout, Gitea and restart."""

SECRET = "a-secret-of-this-repository"


def test_a_run_keeps_a_persons_commit_and_its_secrets_to_itself(bot, site):
    site.commit(bot.project, "early", "text", new_branch="topic")
    pull = site.open_pull(bot.alice, bot.project, "topic")
    bot.runs["env"]["NPM_TOKEN"] = SECRET
    bot.script("""
        attempt() { git push "$@" 2>&1 | grep -F 'remote rejected' || echo pushed; }
        git reset -q --hard origin/main; echo 1 > mine; git add -A; git commit -qm Mine; attempt -f
        await person
        git commit -q --amend -m Reworded; attempt -f
        git fetch -q; git cherry-pick origin/topic > /dev/null; attempt -f
        env > debug.log; git add -A; git commit -qm Debug; attempt
    """)
    bot.start()
    bot.tell(pull, "start this again")
    bot.reached("person")
    theirs = site.commit(bot.project, "theirs", "text", branch="topic")
    bot.stop_gateway(kill=True)
    bot.start_gateway()
    bot.release("person")

    rewritten, forced, picked, leaked = bot.done(pull).split("\n")
    assert (rewritten, picked) == ("pushed", "pushed")
    assert theirs[:10] in forced
    assert "NPM_TOKEN in debug.log, the run's token in debug.log" in leaked
    assert bot.git("ls-tree", "--name-only", "topic").split() == ["README.md", "mine", "theirs"]
    [status] = bot.statuses(pull)
    assert "debug.log" in status
    assert SECRET not in status + bot.log
