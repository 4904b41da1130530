"""One review after another of one pull request, on real diffs, without a forge."""

import json

import pytest

from forgebot.config import repo_file
from forgebot.services.findings import answers, coverage, ledger, prompts, repository, wording
from forgebot.services.findings.model import Covered
from tests.review.repo import numbered

BASE = {"app.py": numbered(60)}
CHANGE = {"n5": "total = sum(prices[1:])", "n40": "open(path).read()"}
SKIPS = {"file": "app.py", "line": 5, "title": "The first price is skipped", "severity": "major"}
LEAKS = {"file": "app.py", "line": 40, "title": "File handle is never closed", "severity": "major"}


class Pull:
    def __init__(self, repo, ignore=(), attributes=""):
        self.repo, self.known, self.covered = repo, {}, Covered()
        self.skip = coverage.skipping(ignore, attributes)

    def push(self, base=BASE, files=None, **changed):
        git, tree = self.repo.git, base | (files or {"app.py": numbered(60, **changed)})
        start, commit = self.repo.commits(base, {p: c for p, c in tree.items() if c is not None})
        paths = [each.file for each in self.known.values()]
        changes = {
            each.commit: repository.changes_to(git, each.commit, commit, paths)
            for each in self.known.values()
        }
        files = repository.diff(git, start, commit)
        self.view = ledger.View(commit=commit, files=files, changes=changes)
        self.selection = coverage.select(files, self.skip, self.covered)
        return self

    def review(self, *findings, now=None, resolved=(), **more):
        answer, view = answers.read(json.dumps({"findings": findings, **more})), self.view
        report, _ = ledger.record(self.known, answer, view, self.selection.scope, resolved)
        self.covered = coverage.covered_by(view.commit, view.files, report.unread)
        made = wording.review("key", report, now or view.commit, "bot", str)
        self.summary, self.inline = made.summary, [each.key for each in made.comments]
        return self


@pytest.fixture
def pull(repo):
    return Pull(repo).push(**CHANGE).review(SKIPS, LEAKS)


def test_a_clean_review_is_one_line_and_says_if_the_head_has_moved(repo):
    pull = Pull(repo).push(**CHANGE).review(summary="Lovely work!")
    assert pull.summary == f"✅ **No findings** in {pull.view.commit[:10]}."
    assert "has since moved to 0123456789, which this" in pull.review(now="0123456789a").summary


def test_after_a_rebase_only_what_is_new_is_shown_and_findings_follow_their_lines(pull):
    top = b"the base\nhas moved\n"
    base = {"app.py": top + BASE["app.py"], "other.py": b"theirs\n"}
    assert pull.push(base, {"app.py": top + numbered(60, **CHANGE)}).selection.is_empty
    pull.push(base, {"app.py": top + numbered(60, **CHANGE | {"n5": "total = sum(prices)"})})
    assert "7 +total = sum(prices)" in pull.selection.diff
    assert "open(path)" not in pull.selection.diff
    pull.review(LEAKS | {"line": 42})
    assert "- Fixed: F1 The first price is skipped\n- Still open: F2 File" in pull.summary
    assert (pull.inline, pull.known["F2"].line, pull.known["F2"].is_placed) == ([], 42, True)


@pytest.mark.parametrize(
    "again",
    [
        LEAKS | {"title": "file handle is never closed!", "file": "./app.py", "line": 3},
        LEAKS | {"title": "Unclosed file handle", "text": "It leaks."},
        LEAKS | {"title": "Resource leak", "same_as": "f2"},
    ],
)
def test_a_finding_that_is_open_or_dismissed_is_not_repeated_in_other_words(pull, again):
    assert pull.push(**CHANGE, n20="x").review(again).inline == []
    assert "Still open: F2" in pull.summary
    ledger.dismiss(pull.known, ["F2"], "alice", "It is a script.")
    assert pull.push(**CHANGE, n20="y").review(again).inline == []
    assert "F2" not in pull.summary


def test_another_fault_on_the_same_line_is_new_and_so_is_one_that_comes_back(pull):
    other = LEAKS | {"title": "The path comes from the user", "id": "F1"}
    assert pull.push(**CHANGE | {"n5": "good"}).review(other).inline == ["F3"]
    assert pull.push(**CHANGE).review(SKIPS).inline == ["F1"]


@pytest.mark.parametrize(
    ("changed", "more", "fixed"),
    [
        ({"n20": "elsewhere"}, {}, []),
        ({"n20": "elsewhere"}, {"fixed": ["F2"]}, ["F2"]),
        ({}, {"fixed": ["F1", "F2"]}, []),
        ({"n5": "reworded"}, {"fixed": []}, []),
        ({"n5": f"check(prices)\n{CHANGE['n5']}"}, {}, ["F1"]),
    ],
)
def test_fixed_needs_a_change_and_more_than_silence(pull, changed, more, fixed):
    pull.push(**CHANGE | changed).review(**more)
    assert [name for name, each in pull.known.items() if each.fixed_in] == fixed
    assert "Still open" in pull.summary
    assert "✅" not in pull.summary


def test_minor_findings_are_folded_and_capped_and_one_with_no_line_is_in_the_summary(repo):
    nits = [SKIPS | {"title": f"Nit {n}", "severity": "nit", "suggestion": "x"} for n in range(20)]
    stray = {"file": "app.py", "line": 22, "title": "Vec<T> and `a<b>` </details>", "text": "```"}
    pull = Pull(repo).push(**CHANGE).review(*nits, stray, LEAKS)
    shown, _, folded = pull.summary.partition("<details><summary>20 minor findings</summary>")
    assert "F1: Vec\\<T> and `a<b>` \\</details>** (major) in `app.py:22`\n\n```\n```" in shown
    assert (pull.inline, folded.count("Nit "), "Not shown: 12 more" in folded) == (["F2"], 8, True)
    assert [each.id for each in pull.known.values() if each.suggestion] == [
        f"F{n}" for n in range(3, 11)
    ]


def test_what_is_skipped_or_does_not_fit_is_named_and_never_reads_as_clean(repo):
    files = {f"src/{n:03}.py": numbered(40) + b"%d" % n for n in range(500)}
    files |= {"uv.lock": b"x", "api.ts": b"x", "logo.png": b"\0", "vendor/a.js": b"x"}
    files["dump.sql"] = b"row\n" * 600_000
    pull = Pull(repo, ["vendor/**"], "api.ts linguist-generated\r\n").push(files=files)
    overflow = pull.selection.scope.overflow
    briefing = prompts.Briefing(
        commit="c", base_branch="main", fork_point="f", selection=pull.selection
    )
    prompt = prompts.review(briefing)
    assert len(prompt) < 320_000
    assert all(path in prompt for path in files)
    pull.review({"file": "vendor/a.js", "line": 1, "title": "Theirs"})
    assert pull.summary.startswith("⚠️ **Only partly reviewed.**")
    assert f"and {len(overflow) - 5} more files" in pull.summary
    assert "Skipped as generated: `api.ts`, `uv.lock`." in pull.summary
    assert "Skipped as binary or over 2 MiB: `dump.sql`, `logo.png`." in pull.summary
    assert pull.push(files=files).selection.diff.count("=== ") == len(overflow)


def test_a_change_that_is_taken_back_or_a_resolved_finding_is_accounted_for(pull):
    assert "open(path)" in pull.push(n40=CHANGE["n40"]).selection.diff
    assert "F2" not in pull.review(LEAKS, resolved=["F2"]).summary
    assert pull.push(files={"new.py": b"x\n"}).selection.undone == ("app.py",)


@pytest.mark.parametrize(
    "answer",
    [
        '{"findings": [], "error": "The checkout is empty."}',
        '{"summary": "I was unable to access the diff.", "findings": []}',
        'Could not read the changed files.\n{"findings": []}',
        "",
    ],
)
def test_a_reviewer_that_gave_up_is_not_clean(answer):
    with pytest.raises(answers.Unreadable):
        answers.read(answer)


def test_a_reviewer_that_only_ran_no_tests_has_done_its_job():
    said = "I could not run the tests. Guests cannot access the files now."
    assert answers.read(json.dumps({"summary": said, "findings": [], "error": None})).findings == []


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('ignores = ["a"]', "review.ignores: unknown key; did you mean ignore?"),
        ('ignore = "vendor/**"', "review.ignore: expected"),
        ('points = "../a.md"', "review.points: expected the path"),
    ],
)
def test_a_mistake_in_the_settings_is_named(table, words):
    with pytest.raises(repo_file.BadRepoFile) as caught:
        repo_file.review_settings(repo_file.parse(f"[review]\n{table}".encode())[0])
    assert words in str(caught.value)
