import pytest

from forgebot.config.load import load_draft
from forgebot.errors import ConfigError

RULE = """
[[rules]]
name = "Triage"
when = { source = "Home", types = ["Issues.Labeled"] }
repo = "home:Alice/widgets"
prompt = "Look."
"""
WHEN = '{ source = "Home", types = ["Issues.Labeled"] }'


def test_names_and_types_are_taken_as_people_spell_them(read):
    [rule] = read(RULE.replace("\n", "\r\n")).rules
    assert (rule.name, rule.when.source, rule.repo) == ("triage", "home", "home:alice/widgets")
    assert rule.when.types == ["issue.labelled"]
    [rule] = read(RULE.replace(WHEN, '{ cron = " 0  9 * * * ", timezone = "europe/oslo" }')).rules
    assert (rule.when.cron, rule.when.timezone) == ("0 9 * * *", "Europe/Oslo")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"Home"', '"hom"', "unknown source 'hom'; expected home, alerts"),
        ("Issues.Labeled", "issue.edited", "a forge has no 'issue.edited'"),
        ('source = "Home", ', "", "name the forge"),
        (WHEN, '{ cron = "9 am" }', 'such as "0 9 * * *"'),
        (WHEN, '{ cron = "0 9 30 2 *" }', 'such as "0 9 * * *"'),
        (WHEN, '{ cron = "0 9 * * *", timezone = "Europe/Olso" }', '"Europe/Oslo"'),
        (WHEN, '{ cron = "0 9 * * *", source = "home" }', "not both"),
        (WHEN, '{ source = "alerts", labels = ["bug"] }', "only with a forge"),
        ("Alice/widgets", "bob/widgets", "not in forges.home.allowed_repos"),
        ('prompt = "Look."', "", "prompt, skill or command is missing"),
        ('prompt = "Look."', 'skill = "../x.md"', "within the repository"),
        ('"Look."', '"Look."\ncommand = ["true"]', "takes the place of prompt"),
        ('"Look."', '"Look."\nanyone = true\naccess = "edit"', "read-only"),
        ('"Look."', '"Look."\nagent = "clod"', "unknown agent 'clod'"),
        ('"Look."', '"Look."\nchannels = ["ops"]', "a [channels.ops] table"),
        ('"Look."', '"Look."\nparalel = 2', "parallel"),
        ('"Look."', '"Look."' + RULE, "an earlier rule has this name"),
        ('"Look."', '"Look."\n[sources.twin]\ntoken = "the-alerts-token"', "one of its own"),
    ],
)
def test_a_wrong_rule_is_refused_with_the_cause(read, old, new, words):
    with pytest.raises(ConfigError) as refusal:
        read(RULE.replace(old, new))
    assert words in str(refusal.value)


def test_a_draft_of_rules_is_checked_as_part_of_the_config(read, tmp_path):
    read(RULE + RULE.replace("Triage", "other"))
    draft = tmp_path / "draft.toml"
    draft.write_text(RULE.replace("Look.", "Look again."), "utf-8-sig")
    rules = load_draft(draft, tmp_path / "forgebot.toml").rules
    assert {rule.name: rule.prompt for rule in rules} == {"triage": "Look again.", "other": "Look."}
