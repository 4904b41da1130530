"""Commands, sentences, thanks and quotes do what their author meant, on a real Gitea."""

from tests.support.waiting import until

BACKUP = 'if [ -e late ]; then git push origin "HEAD:$(git branch --show-current)-backup"; fi'


def quote_reply(bot, topic, words):
    """As Forgejo's "Quote reply" on a comment of the bot's writes it."""
    url = f"https://git.example.org/{topic.project.name}/issues/{topic.number}#issuecomment-1"
    return bot.say(topic, f"{bot.handle} wrote in {url}:\r\n\r\n> Running\r\n\r\n{words}")


def test_commands_sentences_and_a_lone_stop(bot):
    bot.runs["teardown"] = ["sh", "-c", BACKUP]
    bot.script("""
        case "$PROMPT" in
        *begin*) echo unpushed > kept; echo begun ;;
        *"/login is blank"*) cat kept ;;
        *look*) cat kept || echo gone ;;
        *push-it*) touch late; git commit -q --allow-empty -m Late
            trap '' INT TERM HUP; touch "$SHARED/stopped.reached"
            until git push --dry-run origin HEAD 2>&1 | grep -q "has been stopped"; do
                sleep .2
            done
            git push origin HEAD ;;
        *) await never ;;
        esac
    """)
    bot.start()
    issue = bot.ask("begin")
    bot.done(issue)
    bot.tell(issue, "/reset gives a 500, please fix that page")
    assert bot.answer(issue, 2).startswith("Did you mean to reset")
    bot.tell(issue, "/stauts")
    assert bot.answer(issue, 3).startswith("I do not know `/stauts`")
    bot.tell(issue, "/login is blank, please fix it")
    assert bot.done(issue, 2) == "unpushed"
    bot.say(issue, f"That went wrong.\r\n{bot.handle} /reset\r\n")
    assert "are forgotten" in bot.answer(issue, 5)
    bot.tell(issue, "look")
    assert bot.done(issue, 3) == "gone"

    pushing = bot.ask("push-it")
    bot.reached("stopped")
    bot.tell(pushing, "Stop!")
    bot.status(pushing, "Cancelled.*Stopped by")
    assert bot.git("branch", "--list", f"forgebot/{pushing.number}") == ""
    assert bot.git("log", "-1", "--format=%s", f"forgebot/{pushing.number}-backup") == "Late"

    waiting = bot.ask("wait")
    bot.reached("never")
    quote_reply(bot, waiting, f"{bot.handle} /stop")
    bot.status(waiting, "Cancelled.*Stopped by")


def test_thanks_and_other_peoples_talk_leave_no_comment(bot):
    bot.script("""
        echo run >> "$SHARED/runs"
        case "$PROMPT" in
        *"The answer: "*) echo "heard ${PROMPT##*The answer: }" ;;
        *NOT_ADDRESSED*Carol*) echo NOT_ADDRESSED ;;
        *decide*) forgebot-agent ask "Go on?" --option Stop --option LGTM >&2; echo asked ;;
        *) echo fixed ;;
        esac
    """)
    bot.start()
    issue = bot.ask()
    bot.done(issue)
    for text in ("thanks!", "LGTM", "👍", f"{bot.handle} thank you"):
        bot.say(issue, text)
    quote_reply(bot, issue, "@carol what do you think?")
    bot.say(issue, "Carol, should we backport this?")
    until(lambda: (t := bot.thread(issue))["state"] == "idle" and t["run"].endswith("-2"))
    bot.say(issue, "Add a test too")
    assert bot.done(issue, 2) == "fixed"
    assert (bot.answers(issue), len(bot.statuses(issue))) == (["fixed", "fixed"], 2)
    assert (bot.shared / "runs").read_text().split() == ["run"] * 3

    for answer, written in (("Stop", f"{bot.handle} stop"), ("LGTM", "LGTM")):
        asked = bot.ask("decide")
        bot.done(asked)
        bot.say(asked, written)
        assert bot.done(asked, 2) == f"heard {answer}"


def test_a_request_picks_its_agent_model_and_effort(bot):
    bot.script('await first; echo "script $*"')
    bot.script("echo \"other $* ${PROMPT##*$'\\n'}\"", "other", listed=False)
    for table in bot.config["agents"].values():
        table["command"] += ["{model}", "{effort}"]
        table |= {"model": "small", "models": ["Big"], "effort": "low"}
    bot.start()
    issue = bot.ask()
    bot.reached("first")
    bot.tell(issue, "--model=huge go")
    assert "no model `huge`. Its choices are `Big`, `small`." in bot.answer(issue)
    bot.tell(issue, "--model=big /deliver it")
    assert "work only with a task" in bot.answer(issue, 2)
    bot.tell(issue, "—Agent other --model big --effort=HIGH fix it")
    bot.status(issue, "gets a run of its own")
    bot.release("first")
    assert bot.done(issue, 2) == f"other Big high {bot.handle} fix it"
    assert bot.answers(issue)[2] == "script small low"
    assert "model `Big` and effort `high`" in bot.statuses(issue)[1]
