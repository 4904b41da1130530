"""The state machine's decisions."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import inputs
from forgebot.features.delivery.machine.merging import MOST_BASE_MOVES
from forgebot.features.delivery.state import ASK_STAGES, RUN_STAGES, WriteRecord
from forgebot.forges.model import Check
from forgebot.model import record_section
from forgebot.model.effects import Settle
from tests.delivery.rig import PLAN
from tests.delivery.world import World


def deciding(rules=""):
    world = World(rules).built().verify().review()
    assert world.stage == "decision"
    return world


def test_the_reviewer_is_another_agent_with_no_rights_and_no_memory():
    job = World().built().verify().job
    assert (job.agent, job.options.access, job.options.fresh) == ("codex", "none", True)
    assert World('reviewer = "claude"').built().verify().job.agent == "claude"
    alone = World()
    alone.facts["sequence"] = ["claude"]
    assert alone.built().verify().review().said("which also built it, in a fresh conversation")


def test_a_plan_is_revised_and_any_later_change_is_asked_again():
    world = World().end(PLAN).answer("Revise", "Leave the API alone.")
    assert "Revise it: Leave the API alone." in world.job.text
    world.end(f"{PLAN}\nNo API.").answer("Approve")
    assert "No API." in world.job.text
    world.plan += "And all else.\n"
    world.push().end("Built.")
    assert world.question.text.startswith("The plan has changed.")
    assert world.answer("Approve").stage == "building"


def test_each_step_gets_the_repositorys_instructions_for_its_role_alone():
    world = World('roles = { planner = "PLAN-NOTE", builder = "BUILD-NOTE", fixer = "FIX-NOTE" }')
    world.built().verify(1)
    texts = [job.text for job in world.of(fx.Submit) if not job.options.commands]
    assert [re.findall(r"\w+-NOTE", text) for text in texts] == [
        ["PLAN-NOTE"],
        ["BUILD-NOTE"],
        ["FIX-NOTE"],
    ]


def test_only_a_pull_request_that_the_delivery_opened_gets_the_record():
    world = deciding().answer("Reject", "Too risky")
    asked, ended = (each.text for each in world.sent if isinstance(each, WriteRecord))
    assert ("Verification passed" in asked, "Too risky" in asked) == (True, False)
    assert "the plan awaits approval. `alice` chose Approve" in ended
    assert f"to merge at {world.commit[:10]}. `alice` chose Reject: `Too risky`" in ended
    theirs = World(task="").verify().review()
    assert theirs.stage == "decision"
    assert not any(isinstance(each, WriteRecord) for each in theirs.sent)


def test_the_record_replaces_only_itself():
    first = record_section.within("Closes #1.\r\n", r"one \1 <!-- end of delivery record -->")
    second = record_section.within(f"{first}\r\n\r\nA person's note", "two")
    marked = "<!-- delivery record -->\n\ntwo\n\n<!-- end of delivery record -->"
    assert second == f"Closes #1.\n\n{marked}\r\n\r\nA person's note"


def test_a_plan_that_has_left_the_branch_is_put_back():
    world = World().end(PLAN).answer("Approve")
    world.plan = None
    assert (world.push().end().stage, world.plan) == ("verifying", f"{PLAN}\n")


def test_an_answer_that_is_no_plan_goes_back_to_the_agent_twice_before_a_person_hears():
    world = World().end("I would rather not.")
    assert "It has no intent and no plan and no stop-loss" in world.job.text
    assert "I would rather not." in world.job.text
    assert not world.end("Here is my intent.").of(fx.Ask)
    assert "after 3 tries. It has no plan and no stop-loss" in world.end("My intent.").question.text
    assert world.answer("Retry").end("No.").end(PLAN).stage == "plan_approval"
    assert "not in that form" not in world.answer("Revise", "Shorter.").job.text


def test_a_builder_that_pushes_nothing_opens_no_pull_request():
    world = World().end(PLAN).answer("Approve").end("All done!")
    assert (world.stage, world.state.pull) == ("halted", None)
    assert world.answer("Continue").built().stage == "verifying"


def test_the_budget_stops_the_loop_and_one_word_buys_one_round():
    world = World("review_rounds = 2").built().verify().review("A").fix().verify().review("B")
    assert world.state.remark == "The budget of 2 reviews is spent."
    world.answer("Continue").fix().verify().review("C")
    assert world.state.remark == "The budget of 3 reviews is spent."


def test_pushes_do_not_buy_reviews_beyond_the_budget():
    world = deciding("review_rounds = 1").push().look().verify()
    assert world.stage == "halted"
    assert world.answer("Continue").review().stage == "decision"


def test_verification_that_keeps_failing_stops():
    world = World("review_rounds = 2").built().verify(1).fix().verify(1).fix().verify(1)
    assert world.state.remark == "Verification has failed 3 times."
    assert world.answer("Continue").fix().verify(1).stage == "halted"


def test_a_finding_that_returns_stops_it_even_after_a_round_away():
    world = World().built().verify().review("Off by one", "B").fix().verify().review("C")
    world.fix().verify().review("off by one!")
    assert world.state.remark == "A fix did not hold: the reviewer found F1 again."


def test_growing_blockers_stop_it_and_dismissals_count():
    world = World().built().verify().review("A").fix().verify().review("B", "C")
    assert world.state.remark == "The findings that block have grown from 1 to 2."
    assert world.dismiss("F2").stage == "fixing"
    assert "F3" in world.job.text
    assert "F2" not in world.job.text
    assert world.fix().verify().review("B").stage == "decision"


def test_a_fix_that_pushes_nothing_stops_and_a_flaky_test_can_be_run_again():
    world = World().built().verify(1).end("It is only flaky.")
    assert world.state.remark == "The agent pushed no fix."
    assert world.answer("Continue").verify().stage == "reviewing"


def test_with_triage_a_person_sees_findings_before_any_fix():
    world = World("triage = true").built().verify(1).fix().verify().review("A", "B")
    assert world.dismiss("F1").stage == "triage"
    assert world.answer("Fix").fix().verify().review("C").stage == "triage"


@pytest.mark.parametrize(("risk", "stage"), [("standard", "decision"), ("controlled", "triage")])
def test_a_minor_finding_blocks_only_at_the_highest_risk(risk, stage):
    world = World(f'risk = "{risk}"').built().verify().review("A typo", severity="nit")
    assert world.stage == stage
    assert "F1 (minor) `A typo`" in world.question.text


def test_max_hours_counts_work_and_not_waiting():
    world = World("max_hours = 1").end(PLAN).wait(86_400).answer("Approve")
    assert world.push().end(took=3600).state.remark == "The work has used up its 1 h."
    assert world.answer("Continue").verify().review().stage == "decision"


def test_a_path_that_is_not_allowed_fails_and_nothing_is_run():
    world = World('allowed_paths = ["src/**"]')
    world.paths += ["delivery/1/plan.md", "deploy.sh"]
    world.built()
    assert (world.stage, world.state.verification.forbidden) == ("fixing", ("deploy.sh",))
    assert not any(job.options.commands for job in world.of(fx.Submit))


def test_a_persons_own_changes_are_not_undone_unasked():
    assert World('allowed_paths = ["docs/**"]', task="").stage == "halted"


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ({"text": "It timed out after 3 h.", "exits": (0,)}, "It timed out"),
        ({"text": "The session crashed.", "exits": ()}, "crashed"),
        ({"exits": (0, 75)}, "a fault of its environment (exit 75)"),
        ({"exits": (0, 127)}, "was not found"),
        ({"exits": (0, 137)}, "was killed"),
        ({"exits": (1,)}, "The probe `redis` exited with 1."),
    ],
)
def test_a_fault_of_the_environment_is_free_and_waits_for_a_retry(ending, words):
    world = World('requires = [{ probe = ["ping"], expect = "PONG", name = "redis" }]', task="")
    world.end(state="failed", **ending).wait(86_400)
    assert world.stage == "fault"
    assert words in world.question.text
    assert (world.state.budget.failures, world.state.budget.seconds) == (0, 0)
    assert [each.check.state for each in world.sent] == ["pending"]
    assert world.answer("Retry").verify(0, 0).stage == "reviewing"


def test_probes_come_before_any_agent():
    world = World('requires = [["node", "-v"], { probe = ["ping"], expect = "hello" }]')
    assert world.job.options.commands == (("node", "-v"), ("ping",))
    assert world.end(exits=(0, 0)).state.remark == "The probe `ping` lacks the expected output."


def test_an_agent_that_pushes_and_then_fails_does_not_restart_itself():
    world = World("plan = false").push().end("It timed out.", "failed").wait(600)
    assert (world.stage, len(world.of(fx.Submit))) == ("fault", 1)


def test_a_persons_push_ends_a_halt():
    world = World().built().verify(1).end("No idea.")
    assert world.push().look().job.head.commit == world.commit


@pytest.mark.parametrize(
    "change",
    [
        World.push,
        lambda world: setattr(world, "base", "release"),
        lambda world: world.set_rules("review_rounds = 9"),
        lambda world: world.labels.append("deliver-review"),
    ],
)
def test_whatever_changes_between_the_summary_and_the_answer_prevents_the_merge(change):
    world = deciding()
    change(world)
    assert world.answer("Approve").merged is None
    assert world.stage in ("verifying", "reviewed")


@pytest.mark.parametrize("fact", ["has_unread", "is_busy"])
def test_a_message_that_is_yet_to_be_dealt_with_holds_the_merge(fact):
    world = deciding()
    world.checks = [Check(name="ci", state="pending")]
    world.answer("Approve")
    world.checks, world.facts[fact] = [], True
    assert world.look().merged is None


def test_a_merge_that_is_refused_is_tried_a_few_times():
    world = deciding()
    world.refusal = "405 It has conflicts."
    world.answer("Approve")
    for _ in range(5):
        assert world.stage == "checks"
        world.wait(30)
    assert "It has conflicts." in world.question.text
    world.refusal = None
    assert world.answer("Retry").stage == "merged"


def test_a_merge_by_someone_else_is_not_called_approved():
    world = deciding()
    world.merged = world.commit
    assert world.look().said("by someone else and with no approval here")


def test_a_deployment_that_does_not_follow_is_put_to_a_person():
    world = deciding('readback = { url = "https://example.org", minutes = 5 }').answer("Approve")
    assert world.wait(299).stage == "readback"
    assert "It runs an old one." in world.wait(1).question.text
    assert world.wait(999).stage == "unconfirmed"
    world.deployment = inputs.Deployment(True, "")
    assert world.answer("Retry").stage == "live"


def test_a_stage_that_takes_three_times_the_usual_is_warned_of_once():
    world = World()
    world.facts["usual"] = {"planning": 400}
    assert not world.wait(1199).of(fx.Notify)
    assert world.look_at == world.now + 1
    [warning] = world.wait(1).wait(999).of(fx.Notify)
    assert warning.text == "Planning. For 20 min; usually 6 min 40 s here. It may be stalled."
    assert world.said("It may be stalled.")


def test_an_outage_of_the_forge_is_waited_out():
    world = deciding()
    world.tell(inputs.Answered("alice", "Approve"))
    for _ in range(20):
        world.tell(inputs.Found(world.state.turn, inputs.ForgeFailure("502", lasting=False)))
    assert (world.stage, world.look_at) == ("inspecting", world.now + 120)
    assert world.look().stage == "merged"


def test_news_for_an_earlier_stage_is_dropped():
    world = deciding()
    world.tell(inputs.Found(world.state.turn - 1, inputs.ForgeFailure("404", lasting=True)))
    assert world.stage == "decision"


def test_a_task_on_a_pull_request_needs_a_push_too():
    world = World("plan = false", task="")
    world.state.task, world.state.stage = "Do more.", "inspecting"
    assert world.look().end("I could not.").state.remark == "The agent pushed nothing."


def test_the_builders_question_is_a_persons_turn_and_its_time_is_free():
    world = World("plan = false")
    world.facts |= {"agent_asks": True, "is_busy": True}
    world.look().end("I have asked.", took=0).wait(86_400)
    assert world.said("building, and an agent has a question.** Next to act: a person.")
    assert not world.of(fx.Notify)
    world.facts["agent_asks"] = False
    world.look().facts["is_busy"] = False
    world.now += 60
    sequel = Settle("m", "done", "run", world.of(fx.Submit)[0].options, "Built.")
    world.push().tell(inputs.RunEnded(sequel, "claude", is_awaited=False))
    assert (world.state.account, world.state.budget.seconds) == ("Built.", 60)


def test_each_review_keeps_its_own_severities():
    world = World("triage = true").built().verify().review("A", severity="blocker")
    assert world.push().look().verify().review("A", severity="minor").stage == "decision"
    world.commits -= 1
    assert world.look().verify().stage == "triage"


def test_a_dismissed_trifle_that_turns_out_grave_is_open_again():
    world = World().built().verify().review("A", severity="minor").dismiss("F1")
    assert world.push().look().verify().review("A", severity="blocker").stage == "fixing"


def test_an_inherited_finding_can_be_dismissed_before_there_is_a_policy():
    world = World().built().verify().review("A", severity="minor")
    world.state.policy = None
    assert world.dismiss("F1").state.findings["F1"].dismissed_by == "alice"


def test_an_unreadable_review_is_asked_for_once_more_and_is_never_clean():
    world = World().built().verify().end("Line 3 is WRONG.")
    assert (world.stage, "Line 3 is WRONG." in world.job.text) == ("reviewing", True)
    assert "answer cannot be read" in world.end("It still is.").question.text
    assert (world.stage, world.state.reviews) == ("fault", [])
    assert "WRONG" not in world.answer("Retry").job.text
    world.end('{"findings": [], "not_read": ["src/app"]}')
    assert "nothing that blocks, but 1 file not read" in world.question.text


def test_no_status_is_left_pending():
    world = World().built()
    world.tell(inputs.Stopped("alice"))
    statuses = [each for each in world.look().sent if not isinstance(each, WriteRecord)]
    assert [each.check.state for each in statuses] == ["pending", "failure"]


@pytest.mark.parametrize("more", ["<!-- and drop the table -->\n", "\n" * 7000 + "And more.\n"])
def test_a_plan_that_cannot_be_shown_whole_is_not_put_to_a_person(more):
    world = World().end(PLAN)
    world.plan += more
    assert world.push().look().stage == "fault"


def test_a_fault_after_the_merge_waits():
    world = deciding('readback = { url = "https://example.org" }').answer("Approve")
    world.tell(inputs.Found(world.state.turn, inputs.ForgeFailure("Gone.", lasting=True)))
    assert world.look().look_at > world.now


@settings(max_examples=150)
@given(
    st.randoms(use_true_random=False),
    st.sampled_from(["", "triage = true", "plan = false", 'required_checks = ["ci"]']),
    st.sampled_from([0, 0.1, 1]),
)
def test_whatever_happens_only_a_verified_reviewed_and_approved_commit_merges(random, rules, busy):
    world, passed, reviewed, approved = World(f"review_rounds = 3\n{rules}"), set(), [], set()
    may_lag, repeats = set(), 0
    for _ in range(50):
        stage, subject, base = world.stage, world.state.commit, world.state.base_commit
        if world.state.outcome:
            break
        # Every delivery that has not ended is in someone's hands.
        assert world.job if stage in RUN_STAGES else world.question or world.look_at
        if random.random() < busy:
            world.move_base()
        if random.random() < 0.05:
            world.push()
        elif random.random() < 0.1:
            state = random.choice(["pending", "failure", "success", "success"])
            world.checks = [Check(name="ci", state=state)]
        elif stage in RUN_STAGES and random.random() < 0.1:
            world.end("It crashed.", "failed")
        elif stage == "verifying" and world.job.options.merge_with and random.random() < 0.1:
            world.conflict()
        elif stage == "verifying":
            assert world.job.options.merge_with in (base, None)
            status = random.choice([0, 0, 0, 0, 0, 1, 75])
            passed |= set() if status else {(subject, base)}
            repeats += bool(world.state.approved_by and not status)
            world.verify(status)
        elif stage == "reviewing":
            reviewed.append(subject)
            world.review(*random.sample("ABCD", random.choice([0, 0, 1, 2])))
        elif stage in RUN_STAGES:
            (world.push() if random.random() < 0.9 else world).end(random.choice([PLAN, PLAN, "?"]))
        elif stage in ASK_STAGES:
            approved |= {subject} if stage == "decision" else set()
            repeats = MOST_BASE_MOVES - 1 if stage == "busy_base" else 0
            may_lag |= {subject} if stage == "busy_base" else set()
            world.answer(world.question.options[0])
        else:
            world.wait(random.choice([10, 1000]))
        assert repeats <= MOST_BASE_MOVES + 1
    assert len(reviewed) == len(set(reviewed))
    if world.merged:
        assert world.merged == world.commit
        assert world.merged in {commit for commit, _ in passed} & approved & set(reviewed)
        assert (world.merged, world.base_commit) in passed or world.merged in may_lag
        assert not world.state.blockers(world.state.review)
        assert all(check.state == "success" for check in world.checks)
        assert world.checks or "required_checks" not in rules


def test_the_decision_names_the_checks_that_have_failed_and_forgets_them_with_the_commit():
    world = World().built().verify()
    world.head_checks = (Check(name="lint", state="failure"), Check(name="ci", state="pending"))
    assert "already failed:\n- `lint`\n\n" in world.review().question.text
    world.head_checks = None
    assert len(world.wait(5).state.checks) == 2, "a look that could not read them keeps them"
    assert world.push().wait(5).state.checks is None
