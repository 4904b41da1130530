from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgebot.errors import Refusal
from forgebot.forges.model import Place
from forgebot.model.grant import Grant
from forgebot.proxy import push

OLD, NEW, ZERO = "a" * 40, "b" * 40, "0" * 40
GRANT = Grant(
    forge="home",
    repo_id="1",
    repo_name="alice/widgets",
    default_branch="main",
    place=Place(repo_id="1", kind="pull", number=1),
    number=1,
    head_branch="topic/é",
)


def packets(*lines):
    return b"".join(b"%04x%s" % (len(line.encode()) + 4, line.encode()) for line in lines) + b"0000"


def objections(*lines):
    return push.objections(push.parse(packets(*lines)), GRANT.may_push, "main", GRANT.branches)


@pytest.mark.parametrize("branch", ["forgebot/1", "forgebot/1-more", "forgebot/1-a/b", "topic/é"])
def test_allowed(branch):
    assert objections(f"shallow {OLD}", f"{OLD} {NEW} refs/heads/{branch}\0 report-status") == {}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (f"{OLD} {NEW} refs/heads/main", "default branch"),
        (f"{OLD} {NEW} refs/tags/forgebot/1", "tags"),
        (f"{OLD} {NEW} refs/heads/forgebot/12", "only to"),
        (f"{OLD} {NEW} refs/heads/forgebot/1/x", "only to"),
        (f"{OLD} {NEW} refs/heads/forgebot/1-/../../main", "only to"),
        (f"{OLD} {NEW} refs/heads/forgebot/1-x.lock", "only to"),
        (f"{OLD} {NEW} refs/heads/forgebot/1-x//y", "only to"),
        (f"{OLD} {NEW} refs/for/main/forgebot/1", "only to"),
        (f"{OLD} {NEW} forgebot/1", "only to"),
        (f"{OLD} {ZERO} refs/heads/topic/é", "delete only"),
        (f"{OLD} {NEW} refs/heads/forgebot/1\0 push-options", "push options"),
    ],
)
def test_one_refused_ref_refuses_the_push(command, reason):
    found = objections(f"{OLD} {ZERO} refs/heads/forgebot/1-old", command)
    assert len(found) == 2
    assert reason in list(found.values())[1]


@pytest.mark.parametrize(
    "start", [b"zzzz", b"0001", b"0004", b"+0ff", packets("push-cert\0"), packets(f"{OLD} x y")]
)
def test_what_git_would_not_send(start):
    with pytest.raises(Refusal):
        push.parse(start)


def test_too_many_refs():
    with pytest.raises(Refusal, match="too many"):
        push.parse(packets(*[f"{OLD} {NEW} refs/heads/forgebot/1"] * 20_000))


def test_commands_are_whole_only_at_their_flush():
    whole = packets(f"{OLD} {NEW} refs/heads/forgebot/1\0side-band", f"{OLD} {NEW} refs/heads/main")
    assert all(push.parse(whole[:cut]) is None for cut in range(len(whole)))
    assert len(push.parse(whole + b"PACK").updates) == 2


@given(st.integers(0, 200), st.binary(min_size=1, max_size=3))
def test_damaged_commands_are_refused_or_checked_and_never_crash(position, damage):
    whole = packets(f"{OLD} {NEW} refs/heads/forgebot/1\0x", f"{OLD} {NEW} refs/heads/main")
    damaged = whole[:position] + damage + whole[position + len(damage) :]
    with suppress(Refusal):
        parsed = push.parse(damaged)
        if parsed and not push.objections(parsed, GRANT.may_push, "main", GRANT.branches):
            assert all(update.ref.startswith("refs/heads/forgebot/1") for update in parsed.updates)


OWN = ["refs/heads/forgebot/1", "refs/heads/forgebot/1-a/b", "refs/heads/topic/é"]
OTHERS = ["refs/heads/main", "refs/heads/forgebot/10", "refs/tags/forgebot/1", "topic/é", "HEAD"]
COMMANDS = st.tuples(
    st.sampled_from([NEW, ZERO, "b" * 64, "0" * 64]),
    st.sampled_from(OWN * 4 + OTHERS),
    st.sampled_from(["", "", "\n", "\0report-status", "\0 side-band-64k push-options\n"]),
)


@settings(max_examples=200)
@given(st.lists(COMMANDS, min_size=1, max_size=4), st.binary(max_size=8))
def test_a_push_passes_exactly_if_each_of_its_commands_may(commands, pack):
    lines = [f"{'a' * len(new)} {new} {ref}{end}" for new, ref, end in commands]
    parsed = push.parse(packets(*lines) + pack)
    refused = push.objections(parsed, GRANT.may_push, "main", GRANT.branches)
    may = [
        ref in OWN and "options" not in end and ("b" in new or "forgebot" in ref)
        for new, ref, end in commands
    ]
    assert refused.keys() == (set() if all(may) else {ref for _, ref, _ in commands})
