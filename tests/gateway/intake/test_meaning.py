"""What a comment means: a command or a sentence, a stop, thanks, or a quote's header."""

import pytest

from forgebot.forges.model import Account, Line, Remark
from forgebot.intake import reading
from forgebot.intake.mentions import Mention, read

HEADER = "@{} wrote in https://git.example.org/alice/widgets/issues/3#issuecomment-17:"


def quoting(name, own, end="\n"):
    return f"{HEADER.format(name)}\n\n> Shall I merge it?\n\n{own}".replace("\n", end)


def remark(text, kind="comment", **fields):
    author = Account("1", "alice")
    return Remark(kind=kind, id="1", author=author, text=text, url="", created_at=0, **fields)


@pytest.mark.parametrize(
    ("text", "shares_line"),
    [
        ("@bot /reset", False),
        ("@Bot: /RESET.\r\n", False),
        ("**@bot /reset**", False),
        ("That went wrong.\r\n@bot /reset\r\nI will ask again.", False),
        ("Hello @bot\n/reset", False),
        ("> it is stuck\n\n@bot /reset\n> another quote", False),
        ("@bot /reset gives a 500, please fix that page", True),
        ("@bot /reset?", True),
        ("@bot /reset?token=1", True),
        ("@bot /reset `view`", True),
        ("@bot /reset 页面坏了", True),
        ("@bot\n/reset is slow", True),
        ("~~@bot /reset~~", True),
        ("- [ ] @bot /reset", True),
        ("These pages fail, @bot\n/reset\n/login", True),
        ("Never write @bot /reset", True),
    ],
)
def test_a_command_on_a_line_of_its_own(text, shares_line):
    found = read(text, ["bot"])
    assert (found.mention, found.shares_line) == (Mention(None, "reset"), shares_line)


@pytest.mark.parametrize(
    ("text", "words_follow"),
    [
        ("@bot /login is blank, please fix it", True),
        ("@bot /login\nis blank", True),
        ("@bot /login\n```\nTraceback\n```", True),
        ("@bot /login ![](shot.png)", True),
        ("@bot /stpo", False),
        ("@bot /stpo now, please!", False),
        ("Looks right. @bot /aprove 🙏\n\n> the plan", False),
    ],
)
def test_a_slash_word_that_begins_a_sentence(text, words_follow):
    assert read(text, ["bot"]).words_follow is words_follow


GISTS = {
    "stop": [
        *(
            "@bot stop",
            "@bot STOP!!",
            "@bot, please stop now.",
            "stop @bot",
            "@bot **cancel** that",
        ),
        *("@bot abort", "@bot no wait, stop stop 🛑", "@bot never mind", "@bot 停止", "Stop."),
        "> Running with claude\n\n@bot stop",
        *("> Running with claude\n\nstop", "@bot 🛑", "@bot please stop, thank you"),
    ],
    "thanks": [
        *("thanks!", "Thank you so much 🙏", "@bot thanks", "thx @bot"),
        *("Great, thanks @carol :)", "ty", "Nice work!", "That worked, cheers", "谢谢！"),
        "> Fixed in a1b2c3\r\n\r\nThanks for the quick fix.",
    ],
    "assent": [
        *("LGTM", "@bot lgtm 🚀", "Looks good to me.", "+1", ":+1:", ":tada: :tada:", "👍🏽"),
        *("❤️", "OK", "Perfect!", "ok ty", "Sounds good, thanks!", "👍 thx"),
    ],
    None: [
        *("@bot", "", "...", "?", "yes", "no", "go ahead", "@bot please", "ok?", "@bot stop?"),
        *("@bot don't stop", "@bot stop the server first", "@bot stop `nginx`", "stop @carol"),
        *("thanks, now add tests", "LGTM but rename it", "not good", "no thanks", "wait"),
        *("thanks ![](shot.png)", "![](shot.png)", "👍 https://example.org/log", "> thanks"),
        *("> Let us use Postgres\n\n@bot 👍", "@bot:codex ok", "thanks " * 50, "12:30:45"),
        "> Carol, should we backport this?\n\nNever mind",
    ],
}


@pytest.mark.parametrize(("text", "gist"), [(t, g) for g, texts in GISTS.items() for t in texts])
def test_a_text_that_says_only_one_thing(text, gist):
    assert read(text, ["bot"]).gist == gist


@pytest.mark.parametrize(
    ("given", "gist"),
    [
        (remark("@bot thanks!", "body"), None),
        (remark("Nice work", "review", verdict="request_changes"), None),
        (remark("LGTM", "review", notes=(remark("Rename this"),)), None),
        (remark("LGTM", "review", notes=(remark("Thanks!"),)), "thanks"),
        (remark("cancel", line=Line(path="a.py", number=1)), None),
        (remark("@bot cancel", line=Line(path="a.py", number=1)), "stop"),
    ],
)
def test_where_it_is_written_matters(given, gist):
    parts = [read(part.text, ["bot"]) for part in (given, *given.notes)]
    assert reading._gist(given, parts) == gist


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_forgejos_header_is_part_of_the_quote(end):
    assert read(quoting("bot", "@bot /approve", end), ["bot"]).mention == Mention(None, "approve")
    assert read(quoting("bot", "@bot /reset", end), ["bot"]).shares_line is False
    assert read(quoting("bot", "Thanks!", end), ["bot"]).gist == "thanks"
    to_carol = read(quoting("bot", "@carol what do you think?", end), ["bot"])
    assert (to_carol.mention, to_carol.addresses_another) == (None, True)
    assert read(quoting("carol", "Do that.", end), ["bot"]).addresses_another is False
    shown = reading.render(remark(quoting("bot", "Yes", end)))
    assert shown == "> " + quoting("bot", "Yes")


def test_a_header_after_typed_words_or_without_its_quote():
    assert read("@bot /stop" + quoting("carol", ""), ["bot"]).mention == Mention(None, "stop")
    assert read("I agree." + quoting("bot", ""), ["bot"]).mention is None
    assert read(f"{HEADER.format('bot')}\n@bot:pi go", ["bot"]).mention == Mention("pi")


def test_a_header_in_code_or_in_a_quote_stays_as_it_is():
    for text in (f"```\n{HEADER.format('bot')}\n```", f"> {HEADER.format('bot')}\n> > Hello"):
        assert reading.render(remark(text)) == text
