"""Which runs count toward which pull request."""

from hypothesis import given, settings
from hypothesis import strategies as st

from forgebot.features.outcomes.attribution import Pull, Work, shares


def test_each_run_counts_for_the_pull_request_that_it_served():
    pulls = [Pull(1, 25, ended_at=70), Pull(2, 45, ended_at=90), Pull(3, 115, ended_at=130)]
    works = [
        Work("plans", 10, may_edit=False),
        Work("opens-1", 20),
        Work("reviews", 30, may_edit=False),
        Work("opens-2", 40),
        Work("asked-on-1", 50, asked_on=1),
        Work("asked-on-the-issue", 60),
        Work("asked-on-1-after-its-end", 80, asked_on=1),
        Work("fails", 100),
        Work("opens-3", 110),
        Work("explains-afterwards", 140, asked_on=3),
    ]
    found = {n: (s.opener, s.rounds, list(s.parts)) for n, s in shares(pulls, works).items()}
    assert found == {
        1: ("opens-1", 2, ["plans", "opens-1", "reviews", "asked-on-1"]),
        2: ("opens-2", 3, ["opens-2", "asked-on-the-issue", "asked-on-1-after-its-end"]),
        3: ("opens-3", 2, ["fails", "opens-3"]),
    }


def test_a_run_that_opens_two_is_split_between_them():
    found = shares([Pull(1, 11), Pull(2, 12)], [Work("both", 10)])
    assert [(each.rounds, each.parts) for each in found.values()] == [(1, {"both": 0.5})] * 2


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 20), st.none() | st.integers(0, 20)), max_size=4),
    st.lists(st.tuples(st.integers(0, 30), st.booleans(), st.none() | st.integers(0, 4))),
)
def test_a_cost_counts_once_or_not_at_all(spans, runs):
    pulls = [Pull(n, at, lasts and at + lasts) for n, (at, lasts) in enumerate(spans)]
    works = [Work(str(n), *run) for n, run in enumerate(runs)]
    found = shares(pulls, works).values()
    for work in works:
        assert round(sum(each.parts.get(work.run_id, 0) for each in found), 9) in (0, 1)
