"""A short campaign, its negative control, and the verdict on its own."""

import pytest

from tests.pull_requests.campaign import Campaign, seeded
from tests.pull_requests.choices import Script
from tests.pull_requests.verdict import Branch, Ledger


def careless_runs():
    """Each of the three promises depends on the gateway here."""
    return Script(
        ("careful",),
        ("forces", "before_commit:person_pushes", "after_push:squash"),
    )


@pytest.mark.timeout(900)
def test_every_promise_holds_in_a_short_campaign(bot):
    campaign = Campaign(bot, [careless_runs(), *seeded(seed=1, events=20, threads=2)])
    assert campaign.play() == [], campaign.account()
    figures = campaign.figures()
    assert campaign.stories[0].events.total() == 4, figures
    assert campaign.events().total() >= 18, figures
    for refusal in ("would drop work", "takes no more commits"):
        assert refusal in campaign.account()


@pytest.mark.timeout(600)
def test_every_promise_breaks_when_the_agent_goes_past_the_gateway(bot):
    problems = Campaign(bot, [careless_runs()], past_gateway=True).play()
    assert problems == [
        "a person's commit was lost: people/change-1-3 on forgebot/1",
        "a push landed on the merged branch forgebot/1",
        "#3 from forgebot/1 repeats merged work: notes/task-1-1, notes/task-1-2, work/task-1-1, "
        "work/task-1-2",
    ]


def test_only_a_person_may_delete_a_branch_with_a_persons_commit():
    ledger = Ledger()
    ledger.note_push("b", "theirs")
    assert not [*ledger.broken({"b": Branch("rebased", frozenset({"theirs"}))}, {})]
    assert [*ledger.broken({}, {})] == ["a person's commit was lost: theirs on b"]
    ledger.note_deletion("b")
    assert not [*ledger.broken({}, {})]


def test_a_merged_branch_may_not_come_back_after_its_deletion():
    ledger, branch = Ledger(), Branch("tip")
    ledger.note_merge("b", branch)
    assert not [*ledger.broken({"b": branch}, {})]
    ledger.note_deletion("b")
    assert [*ledger.broken({"b": branch}, {})] == ["a push landed on the merged branch b"]


def test_only_a_pull_request_opened_after_a_merge_can_repeat_it():
    ledger, branch = Ledger(), Branch("tip", added=frozenset({"work"}))
    ledger.note_pull(2)
    ledger.note_merge("b", branch)
    for number in (2, 3):
        ledger.note_pull(number)
    found = ledger.broken({"early": branch, "late": branch}, {2: "early", 3: "late"})
    assert [*found] == ["#3 from late repeats merged work: work"]
