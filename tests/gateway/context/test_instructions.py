"""From a repository's `.forgebot.toml` to the standing advice in a prompt."""

import asyncio
from types import SimpleNamespace

import pytest

from forgebot.config.repo_file import DECISIONS, FILE
from forgebot.context import gather, guidance
from forgebot.context.reads import Reads
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.features.delivery import policy

REPO = SimpleNamespace(id="1", default_branch="main")
NAMING = 'instructions = "./docs/a.md"\n'
DELIVERY = '[delivery]\nverify = [["true"]]\n'


async def read(config, text=b"Be brief.\nBe kind.\n", until=None, decisions=None):
    files = {FILE: config.encode() if isinstance(config, str) else config, "docs/a.md": text}
    files[DECISIONS] = decisions

    async def file(repo_id, path, ref):
        if isinstance(found := files.get(path), Exception):
            raise found
        return await found if isinstance(found, asyncio.Future) else found

    async def repo(repo_id):
        return REPO

    forge = SimpleNamespace(file=file, repo=repo)
    return await gather.instructions(forge, REPO.id, gather.deadline() if until is None else until)


def advice(found, seen=None, configured="", access="edit"):
    return guidance.compose(access, configured, found, seen or {}, lambda text: text)


async def test_instructions_are_read_once_for_each_commit_and_a_failure_is_not_kept():
    asked, known, failures = [], {}, [ForgeUnavailable("away")]

    async def file(repo_id, path, ref):
        asked.append(ref)
        if ref == "c3" and failures:
            raise failures.pop()
        return NAMING.encode() if path == FILE else f"As of {ref}.".encode()

    async def repo(repo_id):
        return REPO

    forge = SimpleNamespace(name="home", file=file, repo=repo, for_a_moment=lambda *_: forge)

    async def run_at(commit):
        reads = Reads(forge, None, REPO.id)
        reads.begin_instructions(SimpleNamespace(id="a dependency"), "its commit", known)
        reads.begin_instructions(REPO, commit, known)
        return (await reads.instructions(gather.deadline())).text

    texts = [await run_at(commit) for commit in ("c1", "c1", "c2", "c3", "c3", "c3")]
    assert texts == ["As of c1.", "As of c1.", "As of c2.", "", "As of c3.", "As of c3."]
    assert asked == ["c1"] * 3 + ["c2"] * 3 + ["c3"] * 4


async def test_files_from_windows_read_the_same_and_serve_deliveries_too():
    saved = (NAMING + DELIVERY).replace("\n", "\r\n").encode("utf-8-sig")
    found = await read(saved, "Be brief.\r\nBe kind.\r\n".encode("utf-8-sig"))
    assert found == await read(NAMING) == gather.Instructions("docs/a.md", "Be brief.\nBe kind.\n")
    assert policy.parse(saved, []).verify == (("true",),)
    assert await read(None) == await read("") == await read(DELIVERY) == gather.Instructions()


@pytest.mark.parametrize(
    ("config", "text", "words"),
    [
        ("instructions = docs", b"", "not valid TOML"),
        (NAMING.encode("utf-16"), b"", "Save it as UTF-8"),
        (NAMING, "Be brief.".encode("utf-16-le"), "docs/a.md: It is not UTF-8"),
        (NAMING, None, "docs/a.md: There is no such file on main"),
        (NAMING, ForgeError("docs/a.md is larger than 1 MiB"), "larger than 1 MiB"),
        ('instruction = "docs/a.md"', b"", "unknown key; did you mean instructions?"),
        (DELIVERY + NAMING, b"", "delivery.instructions: expected above the first table"),
        ('instructions = ["docs/a.md"]', b"", "expected the path of a file"),
        ('instructions = "../../a.md"', b"", "expected the path of a file"),
        ('instructions = """Be\nbrief."""', b"", "expected the path of a file"),
    ],
)
async def test_a_mistake_is_named(config, text, words):
    found = await read(config, text)
    assert words in guidance.complaint(found)
    assert (found.text, found.unread) == ("", {})


async def test_an_unknown_key_does_not_void_the_instructions():
    found = await read(NAMING + "[future]\n")
    assert "Be brief." in advice(found)[0]
    assert "future: unknown key" in guidance.complaint(found)


async def test_a_forge_that_fails_or_hangs_is_no_mistake_and_withdraws_nothing():
    _, seen = advice(await read(NAMING))
    failed = await read(ForgeUnavailable("down", status=502))
    hung = await read(NAMING, asyncio.Future(), until=0)
    assert not failed.mistakes + hung.mistakes
    lead = "Could not read the repository's instructions: the forge"
    assert advice(failed, seen)[0] == f"{lead} answered 502."
    assert advice(hung, seen)[0] == f"{lead} did not answer in time."


async def test_advice_is_given_once_and_again_when_it_changes():
    found = await read(NAMING)
    text, seen = advice(found, configured="Use the changelog.")
    for words in ("checks", "template", "question", "push", "Use the changelog.", "Be kind."):
        assert words in text
    assert advice(found, seen, "Use the changelog.")[0] == ""
    changed, _ = advice(await read(NAMING, b"Be slow."), seen, "Use the changelog.")
    assert changed == "The repository's instructions, from docs/a.md:\n\nBe slow."
    assert advice(found, seen)[0] == "The operator's earlier instructions no longer apply."
    assert "push" not in advice(found, access="read")[0]
    assert len(advice(await read(NAMING, b"x" * 900_000))[0]) < 21_000


async def test_the_teams_decisions_need_no_other_file_and_are_told_once():
    found = await read(None, decisions="- No tabs.\r\n".encode("utf-8-sig"))
    text, seen = advice(found, access="none")
    assert text.endswith(f"decisions, from {DECISIONS}:\n\n- No tabs.")
    assert advice(found, seen, access="none")[0] == ""
    assert "no longer apply" in advice(await read(None), seen, access="none")[0]
    unreadable = await read(NAMING, decisions="- No tabs.".encode("utf-16"))
    assert f"{DECISIONS}: It is not UTF-8" in guidance.complaint(unreadable)
    assert "Be brief." in advice(unreadable)[0]
