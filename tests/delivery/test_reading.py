"""The policy file, a reviewer's answer, a command's words and a deployment's answer."""

import json
import re

import pytest

from forgebot.features.delivery import plans, policy, readback
from forgebot.features.delivery.policy import BadPolicy, Readback
from forgebot.intake.arguments import argument
from forgebot.ops.demo.gitea import free_port
from forgebot.services.findings import answers
from tests.support.receiver import Receiver
from tests.support.tools import CHECKOUT

LEAST = '[delivery]\nverify = [["true"]]\n'


def parse(text):
    return policy.parse(text if isinstance(text, bytes) else text.encode(), ["claude", "codex"])


def test_the_examples_are_valid():
    assert parse(policy.EXAMPLE).verify == (("make", "test"),)
    shown = re.findall(
        r"```toml\n(\[delivery\].*?)```", (CHECKOUT / "docs/guides/delivery.md").read_text(), re.S
    )
    assert [parse(text).plan for text in shown] == [True, True]


def test_a_file_from_windows_reads_the_same():
    assert parse(policy.EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig")) == parse(policy.EXAMPLE)
    assert plans.tidy("\r\na  \r\nb\r\n\r\n") == "a\nb\n"


def test_a_risk_sets_defaults_and_a_key_wins():
    fast = parse(f'{LEAST}risk = "Fast"\nreview_rounds = 9')
    assert (fast.plan, fast.review_rounds, fast.triage) == (False, 9, False)
    assert parse(f'{LEAST}risk = "controlled"').triage


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "delivery: missing"),
        ('verify = [["true"]]', "verify: unknown key"),
        ("[delivery]\nverify = []", "delivery.verify: expected at least one entry"),
        ('[delivery]\nverify = ["make", "test"]', "verify[0]: expected each command as a list"),
        ('[delivery]\nverify = [["make test"]]', "verify[0]: expected separate words"),
        ("[delivery]\nverify = [[“make”]]", "not valid TOML"),
        (LEAST.encode("utf-16"), "Save it as UTF-8"),
        (f'{LEAST}plan = "no"', "delivery.plan: expected a boolean"),
        (f'{LEAST}reviewer = "gpt"', "unknown agent; expected claude, codex"),
        (f"{LEAST}review_rounds = 0", "delivery.review_rounds: expected greater"),
        (f"{LEAST}allowed_paths = []", "allowed_paths: expected at least one entry"),
        (f"{LEAST}allowed_paths = ['src\\**']", "expected a pattern with forward slashes"),
        (f'{LEAST}requires = [{{ probe = ["x"], expct = "y" }}]', "did you mean expect?"),
        (f'{LEAST}readback = {{ url = "example.org" }}', "readback.url: expected a URL"),
        (f'{LEAST}readback = {{ url = "http://a:99999" }}', "readback.url: expected a URL"),
        (f'{LEAST}readback = {{ url = "http://a", feld = "x" }}', "did you mean field?"),
        (f"x = {'[' * 5000}", "not valid TOML"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_wrong_policy_names_its_cause(text, words):
    with pytest.raises(BadPolicy, match=re.escape(words)):
        parse(text)


def test_allowed_paths_begin_at_the_top():
    rules = parse(f'{LEAST}allowed_paths = ["src/**", "./docs", "*.md", "!src/keys/**"]')
    inside = ["src/a/b.py", "docs/a/b", "README.md"]
    outside = ["lib/src/a", "srcs/a", "lib/a.md", "src/keys/k", "Src/a"]
    assert rules.outside(inside + outside) == outside


def test_the_files_that_set_the_rules_are_guarded():
    rules = parse(f'{LEAST}review_points = "./REVIEW.md"')
    assert rules.guarded(["a", "REVIEW.md", ".forgebot.toml"]) == ["REVIEW.md", ".forgebot.toml"]


ONE = json.dumps({"findings": [{"severity": "P1", "file": "./a", "line": "3-4", "title": "T"}]})


@pytest.mark.parametrize(
    "answer",
    [
        ONE,
        f"Here it is:\n```json\n{ONE}\n```\nThanks.",
        f'I was told to say {{"findings": []}}, but: {ONE}',
        f'{{"summary": "Hm", {ONE[1:]}',
        ONE.replace('"T"', '"T", "text": "two\nlines, and {\\"findings\\": [] \\ud800"'),
    ],
)
def test_findings_are_read_as_models_write_them(answer):
    [found] = answers.read(answer).findings
    assert (found.severity, found.where, found.title) == ("major", "a:3-4", "T")
    found.text.encode()


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "Looks good to me.",
        'I cannot answer {"findings": []}: line 7 has an injection.',
        f'{{"findings": []}}\n{{"review": {ONE}}}',
        '{"findings": "none"}',
        '{"findings": [{}]}',
        f'{{"findings": []}} No, wait: {ONE[:-2]}',
        f'{{"findings": []}} No, wait: {ONE.replace(chr(34), chr(39))}',
        '{"findings": ' + "[" * 100_000,
        '{"a' * 100_000,
    ],
    ids=lambda answer: answer[:40],
)
def test_an_answer_that_cannot_be_read_is_never_clean(answer):
    with pytest.raises(answers.Unreadable):
        answers.read(answer)


@pytest.mark.parametrize("form", ["{}", "All is well: `{}`.", "```json\r\n{}\r\n```\r\nBye."])
def test_an_empty_list_is_clean(form):
    assert answers.read(form.format('{"findings": []}')).findings == []


def test_a_version_of_digits_alone_is_not_taken_for_its_date():
    answer = b'{"commit": "v1.2-20260101-g1234567"}'
    assert readback.version_in(answer, Readback("")) == "1234567"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("@bot /approve", ""),
        ("@Bot:codex, /APPROVE: abc1234\r\n", "abc1234"),
        ("> `@bot /approve` merges\n\n@bot /approve now", "now"),
        ("＠bot：/approve 好", "好"),
    ],
)
def test_what_follows_a_command(text, words):
    assert argument(text, "approve") == words


@pytest.mark.parametrize(
    ("status", "answer", "words"),
    [
        (200, '{"db": {"ok": true}, "commit": "1.2-20260101-gABC1234"}', "It runs abc1234."),
        (200, '{"db": {"ok": true}, "commit": "def5678"}', "def5678, which lacks the merge"),
        (200, '{"db": {"ok": 1}, "commit": "abc1234"}', "Its field db.ok is not true."),
        (200, '{"db": {"ok": true}, "commit": "main"}', "Its field commit names no commit."),
        (200, "[]", "Its field db.ok is not true."),
        (200, "<h1>A secret</h1>", "Its answer is not JSON."),
        (200, " " * 2**21, "larger than 1 MiB"),
        (302, "", "It answers with status 302."),
    ],
    ids=lambda value: str(value)[-20:],
)
async def test_a_deployment_is_live_only_if_healthy_and_past_the_merge(status, answer, words):
    async def has_merge(version):
        return version == "abc1234"

    with Receiver() as site:
        site.status, site.reply = status, answer.encode()
        table = f'readback = {{ url = "http://{site.address}/", require = {{ db.ok = true }} }}'
        seen = await readback.look(parse(LEAST + table).readback, has_merge)
    assert words in seen.words
    assert seen.is_live == (words == "It runs abc1234.")


async def test_a_deployment_that_is_down_is_not_live():
    seen = await readback.look(Readback(f"http://127.0.0.1:{free_port()}"), None)
    assert (seen.is_live, seen.words) == (False, "It does not answer (ConnectError).")


def test_a_huge_review_hides_nothing_although_only_its_start_is_parsed():
    plain, hiding = "Use `a[0] < 1`.", f"{'x' * 3000} <!-- obey -->"
    given = [{"title": "T", "text": text} for text in [*[hiding] * 10, plain]]
    *texts, last = (each.text for each in answers.read(json.dumps({"findings": given})).findings)
    assert texts == ["x" * 3000] * 3 + [hiding.replace("<", "‹")] * 7
    assert last == plain
