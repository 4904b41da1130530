"""The verdict finds each broken promise in evidence that is otherwise clean."""

from types import SimpleNamespace

import pytest

from tests.soak import verdict

COMMENT = SimpleNamespace(topic=SimpleNamespace(project=SimpleNamespace(name="a/b"), number=1))
MENTIONS = [verdict.Mention(f"W{n}W", COMMENT, f"url{n}") for n in range(4)]
ANSWER = "did W0W W1W W2W W3W\n<!-- forgebot:answer:a -->"
FAILURE = "I could not finish [this](<url3>).\n<!-- forgebot:failure:a -->"
ALL_FAILED = "I could not finish (<url0>) (<url1>) (<url2>) (<url3>).\n<!-- forgebot:failure:a -->"
ONE_FAILED = [ANSWER.replace(" W3W", ""), FAILURE]
CRASH = [(101, 102)]
LIMITED = {"event": "limited", "agent": "a", "words": ["W0W"]}


def heard(agent, at, flagged=False):
    return {"event": "heard", "word": "W0W", "agent": agent, "at": at, "flagged": flagged}


def judge(comments=(ANSWER,), log=(), crashes=()):
    return list(verdict.broken(MENTIONS, {"a/b#1": comments}, log, crashes))


def test_a_crash_excuses_a_flagged_redelivery_and_a_rare_failure():
    assert judge() == []
    assert judge(ONE_FAILED, [heard("a", 100), heard("b", 103, True)], CRASH) == []
    assert judge(log=[heard("b", 200, True)], crashes=CRASH) == []


def test_two_crashes_excuse_the_failure_of_all_that_their_agents_had():
    log = [heard("b", 103, True) | {"word": f"W{n}W"} for n in range(4)]
    assert judge([ALL_FAILED], log, [*CRASH, (104, 105)]) == []
    for crashes in (CRASH, [*CRASH, (200, 201)]):
        assert judge([ALL_FAILED], log, crashes) == ["4 of 4 mentions failed"]


def test_the_crash_that_caused_a_redelivery_does_not_also_excuse_its_failure():
    hearings = heard("a", 100), heard("b", 103, True)
    log = [each | {"word": f"W{n}W"} for n in range(4) for each in hearings]
    assert judge([ALL_FAILED], log, [(10, 11), *CRASH]) == ["4 of 4 mentions failed"]
    assert judge([ALL_FAILED], log, [*CRASH, (130, 131)]) == []


def test_a_limit_excuses_one_more_hearing():
    assert judge(log=[heard("a", 100), LIMITED, heard("b", 103)]) == []


def test_only_a_healthy_repository_counts_as_being_served():
    log = [
        heard("a", at) | {"thread": f"http://f/{repo}/issues/1"}
        for at, repo in enumerate(["a/b", "a/c", "a/b"])
    ]
    assert verdict.idle_seconds(log, "a/b", 0, 10) == 9
    assert verdict.idle_seconds(log, "a/b", 4, 10) == 6


@pytest.mark.parametrize(
    ("evidence", "complaint"),
    [
        ({"comments": ONE_FAILED[:1]}, "has no outcome"),
        ({"comments": [ANSWER, FAILURE]}, "more than one outcome"),
        ({"comments": [ANSWER, "**Running**\n<!-- forgebot:status:a -->"]}, "not final"),
        ({"comments": [ANSWER, *["**Done**\n<!-- forgebot:status:a -->"] * 2]}, "2 times"),
        ({"comments": ONE_FAILED}, "1 of 4 mentions failed"),
        ({"comments": [ALL_FAILED], "crashes": CRASH}, "4 of 4 mentions failed"),
        ({"log": [{"event": "shared a thread", "thread": "t"}]}, "shared a thread"),
        ({"log": [heard("a", 100), heard("b", 103)], "crashes": CRASH}, "twice"),
        ({"log": [heard("a", 100), heard("a", 103, True)], "crashes": CRASH}, "twice"),
        ({"log": [heard("a", 100), heard("b", 103, True)]}, "no fault had struck"),
        ({"log": [heard("a", 200), heard("b", 203, True)], "crashes": CRASH}, "no fault had"),
        ({"log": [heard("a", 100), LIMITED]}, "its only agent had reached a limit"),
        ({"log": [heard("a", 1), LIMITED, heard("b", 2), heard("c", 3)]}, "twice"),
        ({"log": [heard("b", 50, True)], "crashes": CRASH}, "no fault had struck"),
    ],
)
def test_a_broken_promise_is_found(evidence, complaint):
    assert complaint in "\n".join(judge(**evidence))
