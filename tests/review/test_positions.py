"""Where a finding lands in diffs that real git has printed."""

import json
import random
from itertools import count

import pytest
from msgspec.structs import replace

from forgebot.features.review import edits
from forgebot.services.findings import answers, positions, repository
from forgebot.services.findings.model import Finding
from tests.review.repo import numbered

PATHS = ["a/x", "x", "b/x", "sp ace.py", 'q"uo\\te', "tab\there", "grüß/日本.txt", "new\nline"]
TRAPS = ["@@ -1 +1 @@", "diff --git a/x b/x", "-- a/x", "++ b/x", "\\ No", "Binary files ", "\f\r"]


def lines_of(content):
    """As a forge numbers them."""
    lines = content.decode().removesuffix("\n").split("\n") if content else []
    return [line.removesuffix("\r") for line in lines]


def random_change(rng):
    """Two trees, in which no two lines are alike."""
    serial = count()

    def fresh(amount):
        return [f"{rng.choice(['', *TRAPS])}é <{next(serial)}>" for _ in range(amount)]

    old, new = {}, {}
    for path in PATHS:
        ending, before = rng.choice(["\n", "\r\n"]), fresh(rng.randint(12, 30))
        after = list(before)
        for _ in range(rng.randint(0, 2)):
            at = rng.choice([0, len(after), len(after) - 1, rng.randrange(len(after))])
            after[at : at + rng.randint(0, 2)] = fresh(rng.randint(0, 2))
        first, second = (
            (ending.join(each) + rng.choice([ending, ending, ""])).encode()
            for each in (before, after)
        )
        fate = rng.choice(["edit", "edit", "rename", "rename", "add", "delete", "binary", "mode"])
        if fate != "add":
            old[path] = first
        if fate != "delete":
            content = second + b"\0" * (fate == "binary")
            new[f"to/{path}" if fate == "rename" else path] = (
                "100755" if fate == "mode" else "100644",
                content,
            )
    return old, new


@pytest.mark.parametrize("seed", range(12))
def test_a_finding_is_on_the_line_that_it_means_or_on_none(repo, seed):
    rng = random.Random(seed)
    old, new = random_change(rng)
    first, second = repo.commits(old, new)
    files = repository.diff(repo.git, first, second)
    assert {name for f in files for name in (f.path, f.old_path)} >= new.keys() ^ old.keys()
    for file in files:
        before = lines_of(old.get(file.old_path))
        content = b"" if file.is_deleted else new[file.path][1]
        after = lines_of(content)
        assert file.is_binary == (b"\0" in content)
        for old_side, own, other in ((False, after, before), (True, before, after)):
            for number, text in enumerate(own, 1):
                given = Finding(severity="major", title="T", file=file.path, old_side=old_side)
                counted = replace(given, line=number)
                miscounted = replace(given, line=number + rng.randint(1, 9), quote=(text,))
                for finding in (counted, miscounted):
                    placed = positions.place(finding, files, new)
                    assert placed.is_placed or text in other or file.is_binary
                    if placed.is_placed:
                        shown = before if placed.anchor.is_old_side else after
                        assert shown[placed.anchor.span[1] - 1] == text
                        assert (placed.anchor.path, placed.quote) == (file.path, (text,))

    changes = repository.changes_to(repo.git, first, second, old)
    for path, content in old.items():
        for number, text in enumerate(lines_of(content), 1):
            finding = Finding(
                severity="major", title="T", file=path, line=number, is_placed=True, quote=(text,)
            )
            moved = positions.follow(finding, second, changes.get(path))
            now = new.get(moved.file, ("", b""))[1]
            if moved.is_placed:
                moved.suggestion = "NEW"
                assert edits.with_suggestions(now, [moved]) == now.replace(text.encode(), b"NEW")
            else:
                is_last = text in (*lines_of(content)[-1:], *lines_of(now)[-1:])
                assert text not in lines_of(now) or is_last or b"\0" in now


@pytest.fixture(scope="module")
def files(repo):
    old = {
        "src/app.py": numbered(40, n29="    return None", n31="    return None"),
        "before.py": numbered(20).upper(),
        "gone.py": b"one\ntwo\n",
        "link": b"a file\n",
    }
    new = {
        "src/app.py": numbered(
            40,
            n5="total = price * 2",
            n10=None,
            n29="    return None",
            n30="x",
            n31="    return None",
        ),
        "after.py": b"ONE MORE\n" + numbered(20, n9="changed").upper(),
        "link": ("120000", b"elsewhere"),
        "logo.png": b"\0",
    }
    return repo.diff(old, new)


def placed(files, **given):
    text = json.dumps({"findings": [{"title": "T", "file": "src/app.py", **given}]})
    return positions.place(answers.read(text).findings[0], files, ["app.py"])


@pytest.mark.parametrize(
    ("given", "where"),
    [
        ({"line": 5}, "src/app.py:5"),
        ({"line": "L5"}, "src/app.py:5"),
        ({"line": "4-6"}, "src/app.py:4-6"),
        ({"start_line": 4, "line": 6.0}, "src/app.py:4-6"),
        ({"file": "b/src/app.py", "line": 5}, "src/app.py:5"),
        ({"file": "`./src/app.py:5`"}, "src/app.py:5"),
        ({"file": "/home/agent/w/src/app.py", "line": 5, "quote": "price * 2"}, "src/app.py:5"),
        ({"line": 7, "quote": "total  =  price * 2"}, "src/app.py:5"),
        ({"line": 500, "quote": "5 +total = price * 2"}, "src/app.py:5"),
        ({"line": 5, "end_line": 7, "quote": "total = price * 2\n..."}, "src/app.py:5-7"),
        ({"line": 11, "end_line": 29}, "src/app.py:11-12"),
        ({"line": 10, "side": "old"}, "src/app.py:10 old"),
        ({"line": 10, "quote": "line 10 of the file"}, "src/app.py:10 old"),
        ({"line": 11, "side": "old"}, "src/app.py:10"),
        ({"file": "gone.py", "line": 2}, "gone.py:2 old"),
        ({"file": "before.py", "line": 9, "quote": "CHANGED"}, "after.py:10"),
        ({"file": "before.py", "line": 9}, None),
        ({"line": 20}, None),
        ({"line": -5}, None),
        ({"line": 5, "quote": "nothing like it"}, None),
        ({"line": 29, "quote": "return None"}, None),
        ({"file": "app.py", "line": 5, "quote": "total = price * 2"}, None),
        ({"file": "logo.png", "line": 1}, None),
        ({}, None),
    ],
)
def test_positions_are_read_as_models_give_them(files, given, where):
    found = placed(files, **given)
    assert (found.where + " old" * found.old_side if found.anchor else None) == where


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"line": 5, "suggestion": "  total = 0\n"}, "  total = 0"),
        ({"line": 5, "suggestion": "```python\ntotal = 0\n```"}, "total = 0"),
        ({"line": 6, "quote": "total = price * 2", "suggestion": "total = 0"}, "total = 0"),
        ({"line": 5, "suggestion": "", "text": "Remove it."}, ""),
        ({"line": 5, "suggestion": ""}, None),
        ({"line": 5, "quote": "* 2", "suggestion": "* 3"}, None),
        ({"line": 5, "suggestion": "total = price * 2"}, None),
        ({"line": 5, "suggestion": "key = '[masked]'"}, None),
        ({"line": 5, "suggestion": "total = \u202e0"}, None),
        ({"line": 4, "end_line": 6, "quote": "total = price * 2", "suggestion": "x"}, None),
        ({"line": 11, "end_line": 29, "suggestion": "x"}, None),
        ({"line": 6, "end_line": 5, "suggestion": "x"}, None),
        ({"line": 10, "side": "old", "suggestion": "x"}, None),
        ({"file": "link", "line": 1, "suggestion": "x"}, None),
    ],
)
def test_a_suggestion_stays_only_if_its_lines_are_certain(files, given, kept):
    assert placed(files, **given).suggestion == kept
