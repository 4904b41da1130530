import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgebot.intake.mentions import Mention, may_mention, read


def mention(text, names=("bot",)):
    return read(text, names).mention


@pytest.mark.parametrize(
    "text",
    [
        "@bot",
        "@BOT fix it",
        "over to you @bot.",
        "@bot...well?",
        "(@bot) check this",
        "[@bot]",
        '"@bot"',
        "cc:@bot",
        "@bot,go",
        "@bot: go",
        "@bot's turn",
        "@alice/@bot",
        "请@bot修复",
        "你好，@bot：修复",
        "（@bot）",
        "＠bot 修复",
        "@bot\u3000修复",
        "@bot\u00a0go",
        "**@bot**fix",
        "_@bot_ fix",
        "~~@bot~~",
        "# @bot",
        "- [ ] @bot",
        "| a |\n|---|\n| @bot |",
        "<details>\n<summary>More</summary>\n@bot go\n</details>",
        "> earlier\n\n@bot go",
        "```\ncode\n```\r\n@bot go\r\n",
        "`code` @bot",
        "<!-- note -->\n@bot go",
        "https://example.org 请@bot",
        "\ufeff@bot go",
        "@bot /usr/bin/env is missing",
        "@bot /setup.py is wrong",
        "@bot please /stop",
        "@bot `/stop`",
        "@bot\n> No space left\n\n/tmp is full",
        "Option<A> does not compile, @bot fix it",
        "The <script> tag breaks [the page](a). @bot fix it",
        "<style> is ignored\n@bot fix it",
        "An <a> needs [a link](b), @bot",
        "> the <code> and <pre> tags\n\n@bot fix them",
        "> <!-- cut off in the quote\n\n@bot go",
        ">>>\nquoted\n>>>\n@bot go",
        ">>>\n\n@bot go",
        "```\n>>>\n```\n@bot go\n```\n>>>\n```",
    ],
)
def test_a_plain_mention(text):
    assert mention(text) == Mention()
    assert may_mention(text, ["bot"])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "bot",
        "see @botDevs",
        "@bot-x",
        "@bot_x",
        "@bot.x",
        "@bot/team",
        "@bot[bot]",
        "@bot@example.test",
        "a@bot.com",
        "x@bot",
        "> @bot fix it\n\nAgreed",
        "> quoted\n@bot is still in the quote",
        "- > @bot",
        "<blockquote>@bot</blockquote>",
        "<blockquote>\n\n@bot",
        "<blockquote><blockquote>a</blockquote>@bot</blockquote>",
        "> </blockquote> @bot fix it\n\nWhat is this?",
        ">>>\n@bot fix it\n\n@bot now\n>>>\nAgreed",
        "They said:\r\n>>>\r\n@bot fix it\r\n>>>",
        "<script>@bot</script>",
        "`@bot`",
        "``a ` @bot``",
        "```\n@bot\n```",
        "~~~\n@bot",
        "    @bot",
        "<pre>@bot</pre>",
        "see <code>@bot</code>",
        "<!-- @bot -->",
        "text <!-- a > @bot --> text",
        "<!--\n\n@bot",
        "[@bot](https://example.org)",
        "[a](https://example.org/@bot)",
        '[a](b "@bot")',
        "![@bot](a.png)",
        '<img alt="> @bot">',
        "[a]: https://example.org '@bot'",
        "https://example.org/@bot",
        "<https://example.org/@bot>",
        "\\@bot",
        "&#64;bot",
        "@\u200bbot",
    ],
)
def test_no_mention(text):
    assert mention(text) is None


@pytest.mark.parametrize(
    ("text", "agent", "directive"),
    [
        ("@bot:codex fix it", "codex", None),
        ("@Bot:CODEX, fix it", "codex", None),
        ("@bot:my-agent修复", "my-agent", None),
        ("@bot /stop", None, "stop"),
        ("@bot: /STOP.", None, "stop"),
        ("@bot\r\n/status\r\n", None, "status"),
        ("@bot:pi /retry now", "pi", "retry"),
        ("> @bot /stop\n\n@bot:pi go", "pi", None),
    ],
)
def test_agent_and_directive(text, agent, directive):
    assert mention(text) == Mention(agent, directive)


@pytest.mark.parametrize("depth", [9, 10, 11, 40])
@pytest.mark.parametrize("start", ["", "> "])
def test_a_deep_list_does_not_hide_what_follows_it(start, depth):
    outline = "".join(f"{start}{'  ' * level}- point\n" for level in range(depth))
    assert mention(f"{outline}\n@bot go") == Mention()
    assert mention(f"{outline}- @bot go") == Mention()
    assert mention(f"{outline}{start}{'  ' * depth}> @bot go\n@bot is still quoted") is None


def test_an_app_answers_to_its_slug_and_its_login():
    assert mention("@fixer go", ["fixer", "fixer[bot]"]) == Mention()
    assert mention("@fixer[bot] /stop", ["fixer", "fixer[bot]"]) == Mention(None, "stop")


def test_a_dot_in_the_handle_is_only_a_dot():
    assert mention("@myxbot", ["my.bot"]) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [("@bob what now?", True), ("> said\n\n@bob yes", True), ("ask @bob", False), ("yes", False)],
)
def test_beginning_with_someone_else(text, expected):
    assert read(text, ["bot"]).addresses_another is expected


TAGS = ["<!--", "-->", "<a>", "<code>", "</code>", "<pre>", "<blockquote>", "</blockquote>"]
PIECES = st.sampled_from([*"`*_[]()<>\n \\!#|\"'~", *TAGS, " @bot ", "a", "    ", "```", ">>>"])


@settings(max_examples=300)
@given(st.lists(PIECES, max_size=30).map("".join))
def test_quoting_any_text_silences_it(text):
    quoted = "\n".join(f"> {line}" for line in text.split("\n"))
    assert mention(quoted) is None
    assert mention(f"@bot go\n\n{text}") == Mention()
    assert mention(f"{quoted}\n\n@bot:pi go") == Mention("pi")
