"""Which question a reply in a thread answers, case by case."""

import pytest
from sqlmodel import update

from forgebot.services.questions import choices, matching, service
from forgebot.store.tables import PostRow
from tests.questions.conversation import APPROVAL, DELIVERY, ROOM

COMMIT = "1a2b3c4d5e" * 4


async def index_then_backups(talk, options=("Yes", "No")):
    index = await talk.ask("Add an index?", options)
    await talk.answer_outside("link", index, "No")
    return index, await talk.ask("Delete the backups?")


@pytest.mark.parametrize(
    "form",
    [
        "{quote}Yes",
        "{quote}@bot Yes",
        "@bot wrote in https://forge.example/a/b/issues/1#issuecomment-1:\n\n{quote}Yes",
        "Yes\n\n{quote}",
        "> ❓ Add an index?\r\n\r\nYes",
        ">>>\nAdd an index?\n>>>\nYes",
        "{id}: Yes",
        "@bot question `{id}` 1",
        "Yes to {id}",
        "Yes, as for {id}",
    ],
)
async def test_a_reply_to_an_ended_question_is_told_who_answered(talk, form):
    index, _ = await index_then_backups(talk)
    talk.now += 7 * 86_400
    outcome = await talk.say("bob", form.format(id=index, quote=talk.quote(index)))
    assert (outcome.answered, outcome.passed_on) == ({}, None)
    assert f"{index}, `Add an index?`, was already answered by `link:ops`: `No`" in outcome.told


@pytest.mark.parametrize("options", [("Yes", "No"), ()])
async def test_a_yes_from_a_stale_page_is_asked_which_and_the_id_alone_settles_it(talk, options):
    index, backups = await index_then_backups(talk, options)
    outcome = await talk.say("bob", "Yes: but slowly")
    assert (outcome.answered, outcome.passed_on) == ({}, None)
    assert all(words in outcome.told for words in (index, backups, "Which question"))
    assert "gives no answer" in (await talk.say("carol", backups)).told
    assert (await talk.say("bob", backups)).answered == {backups: "Yes"}
    assert (await talk.row(backups)).remark == "but slowly"


@pytest.mark.parametrize("since", ["has commented", "waited", "answered it"])
async def test_a_yes_counts_from_whoever_knows_that_the_earlier_question_has_ended(talk, since):
    index = await talk.ask("Add an index?")
    if since == "answered it":
        assert (await talk.say("bob", "Yes")).answered == {index: "Yes"}
    else:
        await talk.answer_outside("api", index, "No")
    backups = await talk.ask("Delete the backups?")
    if since == "has commented":
        talk.write("bob", "@carol are they copied?")
    talk.now += matching.STALE_PAGE_SECONDS * (since == "waited")
    assert (await talk.say("bob", "Yes")).answered == {backups: "Yes"}


async def test_a_reply_that_could_mean_two_still_could_when_a_poll_brings_it(talk):
    first, second = await talk.ask("One?"), await talk.ask("Two?")
    assert "could mean more than one" in (await talk.say("alice", "Yes")).told
    delayed = talk.write("bob", "Yes")
    talk.now += 60
    await talk.office.call("POST", f"/v1/questions/{first}/resolve")
    talk.now += 3600
    assert (await talk.receive(delayed)).answered == {}
    assert (await talk.say("carol", "No")).answered == {second: "No"}


async def test_an_option_picks_its_question_and_a_number_is_never_a_deliverys(talk):
    colour = await talk.ask("Colour?", ["Red", "Blue"])
    await talk.ask("Merge?", APPROVAL, DELIVERY)
    assert (await talk.say("bob", "1")).answered == {colour: "Red"}
    size = await talk.ask("Size?", ["Big", "Small"])
    await talk.ask("Now?")
    assert (await talk.say("bob", "small")).answered == {size: "Small"}


@pytest.mark.parametrize("text", ["Approve", "@bot /approve"])
async def test_a_rooms_approval_and_a_merge_are_not_taken_for_each_other(talk, text):
    push = await talk.ask("Push?", APPROVAL, ROOM)
    await talk.ask("Merge?", APPROVAL, DELIVERY)
    assert "could mean more than one" in (await talk.say("bob", text)).told
    assert (await talk.say("bob", f"{text} {push}")).answered == {push: "Approve"}


async def test_a_reply_from_before_the_comment_answers_nothing_and_is_not_lost(talk):
    old = talk.write("bob", "@carol hello")
    await talk.receive(old)
    name = await talk.ask("Delete the backups?", posted=False)
    yes, steer = talk.write("bob", "Yes"), talk.write("carol", "@bot also mend the docs")
    assert "may be older than" in (await talk.receive(yes)).told
    await talk.flush()
    assert "may be older than" in (await talk.receive(talk.edit(old, "@bot Yes"))).told
    outcome = await talk.receive(steer)
    assert "counts as an ordinary message" in outcome.told
    assert outcome.passed_on.startswith(
        "@bot also mend the docs\n\n(A note from forgebot: this is no"
    )
    assert (await talk.say("bob", f"@bot {name}")).answered == {name: "Yes"}


async def test_a_comment_counts_as_posted_before_the_gateway_has_learnt_its_id(talk):
    name = await talk.ask("Deploy?")
    await talk.db.write(lambda tx: tx.exec(update(PostRow).values(remote_id=None)))
    assert (await talk.say("bob", "Yes")).answered == {name: "Yes"}


@pytest.mark.parametrize("naming", ["{id}", COMMIT[:7]])
async def test_a_merge_is_approved_where_it_was_asked_or_by_naming_it(talk, naming):
    talk.gateway.plugins[0].subject_of = lambda *_: COMMIT
    early = talk.write("bob", f"@bot /approve {COMMIT[:7]}", talk.pull)
    merge = await talk.ask(f"Merge {COMMIT[:10]}?", APPROVAL, DELIVERY, talk.pull)
    assert "may be older than" in (await talk.receive(early)).told
    for text in ("Approve", "@bot /approve"):
        told = (await talk.say("bob", text)).told
        assert f"was not asked here, but in pull request {talk.pull.number}." in told
        assert "must name" in (await talk.say("bob", text, talk.pull, "review")).told
    assert "and not 9f9f9f9" in (await talk.say("bob", "@bot /approve 9f9f9f9", talk.pull)).told
    named = await talk.say("bob", f"@bot /approve {naming.format(id=merge)}")
    assert named.answered == {merge: "Approve"}


async def merge_replaced(talk):
    old = await talk.ask("Merge 9f9f9f9f9f?", APPROVAL, DELIVERY)
    await talk.db.write(
        lambda tx: service.close(talk.gateway, tx, old, "A new commit.", "forgebot")
    )
    talk.now += 3600
    talk.gateway.plugins[0].subject_of = lambda *_: COMMIT
    return await talk.ask(f"Merge {COMMIT[:10]}?", APPROVAL, DELIVERY)


@pytest.mark.parametrize("text", ["Approve", "@bot /approve"])
@pytest.mark.parametrize("then", ["again", "waited", "commit"])
async def test_an_approval_of_a_withdrawn_merge_is_not_taken_for_the_next(talk, text, then):
    new = await merge_replaced(talk)
    outcome = await talk.say("bob", text)
    assert outcome.answered == {}
    assert all(words in outcome.told for words in ("A new commit.", new, "Which question"))
    talk.now += matching.STALE_PAGE_SECONDS * (then == "waited")
    person = "bob" if then == "again" else "carol"
    text += f": {COMMIT[:7]}" * (then == "commit")
    assert (await talk.say(person, text)).answered == {new: "Approve"}


@pytest.mark.parametrize(
    ("text", "options"),
    [("@bot /approve", ("Verify", "Reject")), ("Approve", ("Approve", "Revise", "Reject"))],
)
async def test_nor_is_it_taken_for_another_kind_of_question(talk, text, options):
    old = await talk.ask("Merge 9f9f9f9f9f?", APPROVAL, DELIVERY)
    await talk.db.write(
        lambda tx: service.close(talk.gateway, tx, old, "A new commit.", "forgebot")
    )
    talk.now += 3600
    new = await talk.ask("Go on with this?", options, DELIVERY)
    outcome = await talk.say("bob", text)
    assert outcome.answered == {}
    assert "Which question" in outcome.told
    assert (await talk.say("bob", text)).answered == {new: options[0]}


@pytest.mark.parametrize(
    "text",
    [
        "@bot /approve k3m9xq2a",
        "@bot /approve for `k3m9xq2a`",
        "Approve: k3m9xq2a",
        "Yes to k3m9xq2a",
    ],
)
async def test_a_mistyped_id_or_one_from_another_thread_answers_nothing(talk, text):
    await (talk.ask("Delete?") if "Yes" in text else talk.ask("Merge?", APPROVAL, DELIVERY))
    outcome = await talk.say("bob", text)
    assert (outcome.answered, "is no question of this thread" in outcome.told) == ({}, True)


async def test_words_on_another_page_or_to_a_colleague_are_no_answer(talk):
    name = await talk.ask("Deploy?")
    elsewhere = await talk.say("bob", "mind the typo", talk.pull)
    assert (elsewhere.answered, elsewhere.told) == ({}, "")
    assert f"Still open: {name}" in elsewhere.passed_on
    for text in ("> Shall we have lunch?\n\nYes", "question k3m9xq2a: Yes"):
        assert "is no question of this thread" in (await talk.say("bob", text)).told


async def test_a_quoted_plan_with_a_request_is_told_and_still_reaches_the_agent(talk):
    plan = await talk.ask("Approve plan?\nStep two drops the table.", APPROVAL, DELIVERY)
    await talk.answer_outside("inbox", plan, "Approve")
    outcome = await talk.say("bob", "> Step two drops the table.\n\n@bot keep a copy")
    assert "already answered" in outcome.told
    assert outcome.passed_on.endswith("keep a copy")


async def test_an_answer_is_never_cut_in_silence(talk):
    name, longest = await talk.ask("Deploy?"), choices.LONGEST_TEXT
    assert "takes up to 20,000" in (await talk.say("bob", "No: " + "x" * (longest + 1))).told
    await talk.say("bob", "2: " + "x" * longest)
    assert (await talk.row(name)).remark == "x" * longest
    await talk.flush()
    shown = talk.comment_of(name).text
    assert all(words in shown for words in ("cut from 20,000 characters", f"inbox {name}"))
