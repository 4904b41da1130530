"""The state machine from an approval to the merge, and how much it says on the way."""

import msgspec
import pytest
from msgspec.structs import replace

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import inputs, policy, required_checks
from forgebot.features.delivery.state import Delivery, RunStatus
from forgebot.forges.model import Check
from tests.delivery.test_machine import deciding
from tests.delivery.world import World


def green(*names):
    return [Check(name=name, state="success") for name in names]


@pytest.mark.parametrize(
    ("required", "reported", "is_missing"),
    [
        ("ci / test", "ci / test (pull_request)", False),
        ("ci / test", "ci / tests", True),
        ("test [3.11]", "test [3.11]", False),
        ("ci/*", "ci/woodpecker/pr", False),
        ("forgebot/verify", "forgebot/verify", False),
        ("*", "forgebot/verify", True),
        ("*", "ci", False),
    ],
)
def test_which_report_a_required_name_means(required, reported, is_missing):
    assert bool(required_checks.missing([required], green(reported))) == is_missing


@pytest.mark.parametrize(
    "line", ['merge = "fast"', 'required_checks = "ci"', 'required_checks = [" "]']
)
def test_a_wrong_value_is_named(line):
    with pytest.raises(policy.BadPolicy, match=f"delivery.{line.split()[0]}"):
        World(line)


def test_checks_that_the_policy_or_the_forge_requires_are_awaited_before_they_are_reported():
    world = deciding('required_checks = ["ci"]')
    assert "- Merge: by `merge`, after `ci`" in world.question.text
    world.merge_rules = replace(world.merge_rules, required_checks=("lint",))
    assert "for a first report of ci, lint." in world.answer("Approve").status
    world.checks = [*green("lint"), Check(name="ci", state="pending")]
    assert world.wait(9000).state.remark == "It waits for the checks ci."
    world.checks = green("ci", "lint")
    assert world.wait(1).stage == "merged"


def test_a_person_is_told_which_checks_never_came():
    world = deciding('required_checks = ["ci", "lint"]')
    world.checks = green("lint", "CI")
    assert world.answer("Approve").wait(1799).stage == "checks"
    assert (
        "lacks:\n\n- `ci`\n\nThese were reported:\n\n- `lint`\n- `CI`"
        in world.wait(1).question.text
    )
    assert world.wait(9999).answer("Retry").wait(1799).stage == "checks"
    world.checks += green("ci")
    assert world.look().stage == "merged"


def test_a_base_that_moves_is_verified_again_under_the_same_approval():
    world = deciding().move_base().answer("Approve")
    assert (world.merged, world.job.options.merge_with) == (None, world.base_commit)
    assert world.verify().stage == "merged"
    assert len(world.of(fx.Ask)) == 2
    assert f"with the base at {world.base_commit[:10]}" in world.status


def test_a_busy_base_cannot_starve_the_merge():
    world = deciding().move_base().answer("Approve")
    for _ in range(3):
        world.move_base().verify()
    assert "although its base keeps moving?" in world.question.text
    assert world.answer("Merge").move_base().verify().stage == "merged"
    assert "even if the base moves after the last verification" in world.status


@pytest.mark.parametrize(
    ("fail", "words"),
    [(World.conflict, "It conflicts with origin/main"), (lambda w: w.verify(1), "merge it first")],
)
def test_what_fails_only_with_the_new_base_is_fixed_and_approved_anew(fail, words):
    world = fail(deciding().move_base().answer("Approve"))
    assert words in world.job.text
    assert "is void" in world.fix().verify().review().question.text
    assert world.merged is None


def test_a_conflict_that_the_agent_leaves_goes_to_a_person_with_its_reason():
    world = deciding().move_base().answer("Approve").conflict().end("Both sides are wanted.")
    assert world.stage == "halted"
    assert "Merge conflict in src/app" in world.question.text
    assert "> Both sides are wanted." in world.question.text


def test_other_trouble_with_merging_the_base_blames_no_code():
    world = deciding().move_base().answer("Approve")
    world.end(state="failed", exits=(128,), output="fatal: refusing to merge unrelated histories")
    assert (world.stage, world.state.budget.failures) == ("fault", 0)
    assert "unrelated histories" in world.question.text


def test_a_rewritten_base_needs_a_new_review_and_approval():
    world = deciding().move_base(rewrite=True).answer("Approve").verify().review()
    assert "The base branch was rewritten, so the approval" in world.question.text
    assert world.answer("Approve").stage == "merged"


def test_leave_to_lag_does_not_cover_a_rewritten_base():
    world = deciding().move_base().answer("Approve")
    for _ in range(3):
        world.move_base().verify()
    world.answer("Merge").checks = [Check(name="ci", state="pending")]
    assert world.verify().stage == "checks"
    world.checks = green("ci")
    assert world.move_base(rewrite=True).look().merged is None
    assert "was rewritten, so the approval" in world.verify().review().question.text


def test_a_base_that_was_rewritten_before_any_approval_is_named_in_the_question():
    world = World().built().move_base(rewrite=True).verify()
    world.move_base(rewrite=True).verify().verify().review()
    assert world.stage == "decision"
    assert world.question.text.count("merging it brings them back") == 1


@pytest.mark.parametrize(
    ("rules", "method"), [("", "rebase-merge"), ('merge = "Squash"', "squash")]
)
def test_the_policy_picks_the_method_or_else_the_repository(rules, method):
    world = deciding(rules)
    world.merge_rules = replace(world.merge_rules, usual="rebase-merge", deletes_branch=True)
    assert world.answer("Approve").merges == [fx.Merge(world.commit, method, True)]


def test_a_method_that_the_repository_forbids_is_told_before_any_run():
    world = World('merge = "rebase"')
    assert "It allows `merge` or `squash`." in world.question.text
    assert not world.of(fx.Submit)
    world.set_rules('merge = "squash"')
    assert world.answer("Retry").stage == "planning"


def test_a_refused_merge_stops_trying_and_a_merge_by_hand_ends_it():
    world = deciding()
    world.refusal, world.merge_rules = (
        "405 Use the queue.",
        replace(world.merge_rules, has_queue=True),
    )
    world.answer("Approve")
    for _ in range(20):
        world.wait(3600)
    assert len(world.merges) == 5
    assert all(each in world.question.text for each in ("405 Use the", "add it there", "holds"))
    world.merged = world.commit
    assert world.look().stage == "merged"


def test_rounds_that_need_nobody_add_no_comment():
    world = World().built().verify(1)
    assert "Verification failed" in world.status
    assert "PONG" in world.status
    world.fix().verify().review().move_base().answer("Approve").verify()
    assert (world.stage, len(world.comments)) == ("merged", 4)  # Status, plan, decision, ending.
    assert all(job.options.quiet and job.options.embedded for job in world.of(fx.Submit))


def test_the_status_holds_the_latest_runs_even_after_the_end():
    world = World()
    world.tell(inputs.Stopped("alice"))
    for number in range(14):
        text = f"Cancelled.\n\n- It left a file.\n\n<sub>Run {number}</sub>"
        world.tell(inputs.RunChanged(f"t-{number}", RunStatus("planning", text)))
    assert "**Runs**, after 2 earlier:" in world.status
    assert "- Planning: Cancelled. <sub>Run 13</sub>\n  - It left a file." in world.status


def test_an_approval_that_an_earlier_release_stored_is_verified_with_the_base_and_merged():
    world = deciding()
    world.checks = [Check(name="ci", state="pending")]
    stored = msgspec.to_builtins(world.answer("Approve").state)
    for key in ("base_commit", "merge_rules", "checks_due_at", "base_moves", "run_statuses"):
        del stored[key]
    del (
        stored["verification"]["base"],
        stored["policy"]["merge"],
        stored["policy"]["required_checks"],
    )
    world.state, world.checks, world.is_behind = msgspec.convert(stored, Delivery), [], True
    assert world.look().verify().stage == "merged"
