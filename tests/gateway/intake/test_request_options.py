"""`--agent`, `--model` and `--effort`, as people type them."""

import pytest

from forgebot.intake.mentions import Mention, read


def options(text):
    return read(text, ["bot"]).options


@pytest.mark.parametrize(
    "typed",
    [
        "--model=opus --effort=high",
        "--effort=high, --model=opus:",
        "--model opus --effort high",
        "--model = opus\r\n--effort: high\r\n",
        "—model=opus –effort high",
        "-model=opus --Effort=high",
        "--MODEL=“opus” --effort='high'",
        "--model=opus --model=Opus --effort＝high.",
    ],
)
def test_the_ways_to_type_them(typed):
    found = options(text := f"@bot {typed} fix it")
    assert (found.values, found.mistake) == ({"model": "opus", "effort": "high"}, None)
    assert "-" not in found.removed_from(text)
    assert found.removed_from(text).endswith("fix it")


@pytest.mark.parametrize("model", ["gpt-5.1-codex", "anthropic/claude-x:thinking", "opus[1m]"])
def test_a_models_name_stays_whole(model):
    assert options(f"@bot --model={model} go").values == {"model": model}


@pytest.mark.parametrize(
    "text", ["@bot --agent=Codex /deliver it", "@bot /deliver --agent codex it"]
)
def test_they_stand_on_either_side_of_a_command(text):
    assert read(text, ["bot"]).mention == Mention("codex", "deliver")
    assert options(text).removed_from(text) == "@bot /deliver it"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("@bot --modle=opus go", "`--modle`"),
        ("@bot --modle opus go", "`--modle`"),
        ("@bot --model=opus --temperature=0 go", "`--temperature`"),
        ("@bot --model=a --model=b go", "two models, `a` and `b`"),
        ("@bot:pi --agent=codex go", "two agents, `pi` and `codex`"),
    ],
)
def test_a_slip_is_named(text, said):
    assert said in options(text).mistake


@pytest.mark.parametrize(
    "text",
    ["@bot --model=", "@bot --model\nfix it", "@bot --model --effort=low", "@bot --model=`a`"],
)
def test_a_missing_value_is_kept_to_be_refused(text):
    assert options(text).values["model"] == ""


@pytest.mark.parametrize(
    "text",
    [
        "@bot --verbose prints nothing",
        "@bot `--model=x` is ignored by our CLI",
        "@bot - model names are wrong",
        "@bot — effort is low here",
        "> @bot --model=opus go\n\n@bot again",
        "--model is the wrong name for that flag",
        "--force=true would do",
    ],
)
def test_other_flags_and_dashes_are_text(text):
    found = options(text)
    assert (found.values, found.mistake, found.stray) == ({}, None, None)


def test_a_plain_reply_may_begin_with_them_and_one_elsewhere_is_noticed():
    assert options("> Done\n\n--effort=high try again").values == {"effort": "high"}
    late = options("@bot fix it --model=opus")
    assert (late.values, late.stray) == ({}, "model")
    text = "> @bot --model=a go\n\n@bot --model=a again"
    assert options(text).removed_from(text) == "> @bot --model=a go\n\n@bot again"
