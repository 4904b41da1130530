import re
import textwrap

from tests.support.waiting import until

AGENT = """
    case "$PROMPT" in
    *"The answer: "*) echo "heard ${PROMPT##*The answer: }" ;;
    *"Your note:"*) forgebot-agent later 0.1s again >&2; echo again ;;
    *loop*) forgebot-agent later 0.1s again >&2; echo planned ;;
    *tomorrow*) forgebot-agent later 1d look ;;
    *) echo "$PROMPT" > "$SHARED/prompt"
       for _ in 1 2; do forgebot-agent ask "Deploy now?" --option Yes --option No; done ;;
    esac
"""


def waiting(bot, topic):
    return until(lambda: (t := bot.thread(topic)).get("state") == "waiting" and t, "the wait")


def test_ask_answer_later_and_stop(bot):
    bot.script(AGENT)
    bot.runs |= {"ask_first": ["deleting data"], "max_unattended_runs": 1}
    bot.start()
    asked, stopped, looping = bot.ask(), bot.ask("tomorrow"), bot.ask("loop")

    assert "is still open, so it was not asked again" in bot.done(asked)
    assert "before any of these: deleting data." in (bot.shared / "prompt").read_text()
    thread = waiting(bot, asked)
    assert (thread["session"], thread["reason"][-11:]) == (None, "Deploy now?")
    assert "1. `Yes`\n2. `No`" in bot.answers(asked)[0]
    bot.say(asked, "2: it is Friday")
    assert bot.done(asked, run=2) == "heard No\n\nit is Friday"
    assert f"**Answered** by `{bot.alice.login}`: `No`" in bot.answers(asked)[0]
    assert sum("Deploy now?" in text for text in bot.answers(asked)) == 1

    bot.done(stopped)
    assert "follow-up is due" in waiting(bot, stopped)["reason"]
    bot.tell(stopped, "/stop")
    assert bot.answer(stopped, 2).startswith("Stopped")
    assert bot.thread(stopped)["state"] == "idle"

    until(lambda: any("no message from a person" in text for text in bot.answers(looping)))
    assert bot.answers(looping)[0] == "planned"


def test_a_late_yes_does_not_answer_the_next_question(bot):
    bob = bot.site.create_user("bob")
    bot.forge["allowed_users"].append(bob.login)
    bot.script("""
        case "$PROMPT" in
        *"You asked: Delete"*) echo "backups: ${PROMPT##*The answer: }" ;;
        *"You asked: Add"*) forgebot-agent ask "Delete the backups?" --option Yes --option No ;;
        *) forgebot-agent ask "Add an index?" --option Yes --option No ;;
        esac
    """)
    issue = bot.start().ask()

    def comment(words):
        return until(lambda: [t for t in bot.answers(issue) if words in t], words, pause=0.2)[0]

    def id_in(text):
        return re.search(r"<sub>Question (\w+)", text)[1]

    index = comment("❓ Add an index?")
    bot.done(issue)
    bot.say(issue, "Yes")
    backups = id_in(comment("❓ Delete the backups?"))
    bot.done(issue, run=2)

    bot.site.comment(bob, issue, "Yes")
    which = comment("could mean more than one")
    assert f"`Add an index?`, was already answered by `{bot.alice.login}`: `Yes`" in which
    assert f"{backups}, `Delete the backups?`, is open" in which
    bot.site.comment(bob, issue, f"{textwrap.indent(index, '> ', lambda _: True)}\n\nYes")
    assert id_in(index) in comment("a question that has ended")
    assert bot.api("GET", f"/v1/questions/{backups}").json()["state"] == "open"
    assert len(bot.statuses(issue)) == 2

    bot.site.comment(bob, issue, f"{backups}: No")
    assert bot.done(issue, run=3) == "backups: No"
