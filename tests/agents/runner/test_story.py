"""The transcript and the diff that a runner reports for the run's page."""

from forgebot_agents import wire
from forgebot_agents.drivers import edits
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.runner import story
from tests.agents.runner.fake_gateway import AGENT_TOKEN


def files(changed):
    assert not changed.detail
    return {each.path: each for each in changed.files}


def test_the_diff_has_pushed_unpushed_and_uncommitted_work_but_not_the_hooks(world):
    long = "".join(f"line {n}\n" for n in range(30))
    world.origin.commit({"old name": long, "gone": "bye\n", "edited": "one\r\ntwo\r\n"})
    run = world.start(wants_story=True, setup=("sh", "-c", "mkdir deps; echo Built | tee deps/a"))
    run.ask("""
        echo pushed >first; git add first; git commit -qm one; git push -qu origin HEAD
    """)
    world.origin.commit({"theirs": "not the run's\n"})
    run.ask(f"""
        git pull -q --no-rebase --no-edit origin trunk
        git mv "old name" 'nëw "name"'; git rm -q gone; git commit -qm two
        printf 'one\\r\\n-- 2\\r\\n' >edited; mkdir fresh; echo {AGENT_TOKEN} >fresh/key
        printf '\\0' >blob; seq 40000 >big; ln -s /etc/passwd link; seq 500; echo {AGENT_TOKEN}
    """)
    run.wait(lambda: any("link" in files(each) for each in run.all(wire.Changed)), "a live diff")
    run.ask("echo 'diff --git last last' >last")
    run.finish()

    changed = run.all(wire.Changed)[-1]
    found = files(changed)
    assert changed.base == "trunk"
    assert {path: (f.state, f.remark, f.added, f.removed) for path, f in found.items()} == {
        "first": ("pushed", "new", 1, 0),
        'nëw "name"': ("unpushed", "renamed from old name", 0, 0),
        "gone": ("unpushed", "deleted", 0, 1),
        "edited": ("uncommitted", "", 1, 1),
        "blob": ("uncommitted", "new, binary, or over 1 MB", 0, 0),
        "big": ("uncommitted", "new", 40000, 0),
        **dict.fromkeys(("fresh/key", "link", "last"), ("uncommitted", "new", 1, 0)),
    }
    assert found["edited"].patch == "@@ -1,2 +1,2 @@\n one\n-two\n+-- 2\n"
    assert found["fresh/key"].patch.endswith("+[masked]\n")
    assert "+/etc/passwd\n" in found["link"].patch
    assert [path for path, file in found.items() if file.is_cut] == ["big"]

    items = [item for batch in run.all(wire.Transcribed) for item in batch.items]
    said = "\n".join(item.text for item in items if item.kind == "text")
    assert said.split() == [*map(str, range(1, 501)), "[masked]"]
    assert wire.TranscriptItem("output", "Built") in items
    assert (items[-1].kind, items[-1].text[:8]) == ("heading", "Finished")
    assert AGENT_TOKEN not in str(run.events)


def test_work_on_the_base_branch_still_shows_once_it_is_pushed(world):
    run = world.start({"branch": "trunk"}, wants_story=True)
    run.ask("echo new >file; git add file; git commit -qm one; git push -q origin HEAD")
    run.finish()
    changed = run.all(wire.Changed)[-1]
    assert (changed.base, [(f.path, f.state) for f in changed.files]) == ("", [("file", "pushed")])


async def test_a_flood_of_output_leaves_room_for_the_agents_words():
    reports = []
    transcript = story.TranscriptReports(reports.append)
    for _ in range(300):
        transcript.add("result", "x" * 60_000)
    transcript.add("text", "Done.")
    transcript.flush()
    sizes = [sum(len(item.text) for item in each.items) for each in reports]
    assert max(sizes) * 6 < wire.MAX_REPORT_BYTES
    assert sum(sizes) < story.MOST_CHARACTERS + 2 * story.LONGEST_ITEM
    notice, words = [item for each in reports for item in each.items][-2:]
    assert ("keeps no more programs' output" in notice.text, words.text) == (True, "Done.")


def test_each_agents_edit_becomes_a_diff():
    def call(tool, **arguments):
        return edits.of_call(tool, Fields(arguments))

    changed = "a.py\n@@\n keep\n-old\n+new"
    assert call("Edit", file_path="a.py", old_string="keep\nold", new_string="keep\nnew") == changed
    pair = {"oldText": "keep\r\nold\r\n", "newText": "keep\r\nnew\r\n"}
    assert call("edit", path="a.py", edits=[pair]) == changed
    assert call("Write", file_path="a\nb", content="+x\n") == "a b\n@@\n++x"
    assert call("Bash", command="ls") == call("Edit", file_path=3, edits="odd") == ""
    by_codex = [
        {"path": "a", "kind": {"type": "update"}, "diff": "@@ -1 +1 @@\n-x\n+y\n"},
        {"path": "b", "kind": {"type": "delete"}, "diff": "x\n"},
    ]
    assert list(edits.of_codex_item(Fields({"changes": by_codex}))) == [
        "a\n@@ -1 +1 @@\n-x\n+y\n",
        "b\n@@\n-x",
    ]
    whole = "".join(f"{n}\n" for n in range(9000))
    assert edits.diff("big", [(whole, whole.replace("\n5000\n", "\nfive\n"))]).split("\n") == [
        *("big", "@@", " 4997", " 4998", " 4999", "-5000", "+five", " 5001", " 5002", " 5003")
    ]
