"""A forge may carry out an edit long after the gateway has stopped waiting for it."""

import pytest

from forgebot.runs.posting import SLOW_FORGE_SECONDS
from tests.support.waiting import PATIENCE, until


@pytest.mark.parametrize("killed", [True, False])
def test_an_old_edit_that_lands_last_does_not_leave_the_status_unfinished(bot, faulty, killed):
    bot.script("await end; echo once")
    bot.start()
    issue = bot.ask()
    bot.status(issue, "Running")
    [running] = bot.site.posts(issue, bot.bot)
    faulty.fail("PATCH", "/comments/", 504, times=1, delay=3600 * killed)
    bot.release("end")
    until(lambda: faulty.spent)
    if killed:
        bot.stop_gateway(kill=True)
        bot.start_gateway()
    bot.done(issue)

    bot.site.edit(bot.bot, running, running.text)
    bot.tell(issue, "/help")
    bot.answer(issue, 2)
    patience = SLOW_FORGE_SECONDS + PATIENCE
    until(lambda: "**Done**" in bot.statuses(issue)[0], "the status to be mended", patience, 0.5)
    bot.settle()
    assert (len(bot.answers(issue)), len(bot.statuses(issue))) == (2, 1)
