"""Release 0.2.0 does real work, and the current code takes over in the middle of it.

Both are driven only through the forge, their commands and their public routes. So the config and
every step before `upgrade_gateway` must stay as 0.2.0 understands them.
"""

import json
import struct
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests import soak
from tests.conftest import public_folder
from tests.support.deployment import Deployment
from tests.support.waiting import PATIENCE, until
from tests.upgrade import release

SOURCE_TOKEN = "the-alerts-token"
PLAN = "## Intent\nGreet.\n## Plan\nWrite the greeting.\n## Stop-loss\nTwo rounds."
# It goes by the test's own words, since a prompt's wording may change between releases.
AGENT = f"""
    case "$PROMPT" in
    *THE-NOTE*) echo "Woken, with $(cat draft)." ;;
    *COME-BACK*) echo "my draft" > draft; forgebot-agent later 1h THE-NOTE >&2; echo Planned. ;;
    *ONE-MORE*) echo "Heard the steer." ;;
    *STAY-ALIVE*)
        echo "before the upgrade" > live; await upgraded
        git add live && git commit -qm Live && git push -q origin HEAD &&
        echo Text. | forgebot-agent pr --title Live >&2 && echo "Lived through it." ;;
    *THE-RULE*) echo "Ran for $(grep -o 'host-[a-z]*' <<< "$PROMPT" | head -1)." ;;
    *GREETING*)
        if [ ! -e "$SHARED/upgraded" ]; then printf '%b' {PLAN!r}
        elif [ -e greeting ]; then echo '{{"findings": []}}'
        else echo hello > greeting; git add greeting; git commit -qm Greet; git push -q origin HEAD
        fi ;;
    *) exit 1 ;;
    esac
"""
LEAVE_WORK = """
echo committed > first && git add first && git commit -qm Unpushed &&
echo staged > second && git add second && echo untracked > third &&
forgebot-agent ask 'Publish it?' --option Publish --option Wait
"""
PUBLISH_WORK = "git add third && git commit -qm Rest && git push -q origin HEAD"


@pytest.fixture(scope="module")
def old(installed):
    with public_folder("/var/tmp") as folder:
        try:
            made = release.install(folder, installed.tools)
        except release.MissingHistory as error:
            pytest.skip(str(error))
        yield made


@pytest.fixture
def bot(old, public_tmp, site, database_url):
    with closing(Deployment(old, public_tmp, site)) as made:
        if database_url:
            made.config["server"]["database_url"] = database_url
        yield made


def get(bot, path, **params):
    return bot.api("GET", f"/v1{path}", params=params).raise_for_status().json()


def post(bot, path, body=None, **options):
    return bot.api("POST", f"/v1{path}", json=body, **options).raise_for_status().json()


def aaau(bot, *arguments):
    command = bot.aaau(*arguments)
    return subprocess.check_output(command, env=bot.installed.env(), text=True, timeout=PATIENCE)


def wait_for_state(bot, topic, state):
    until(lambda: bot.thread(topic).get("state") == state, f"{topic.number} to be {state}")


def wait_for_stage(bot, topic, stage):
    def arrived():
        found = get(bot, "/deliveries", thread=bot.ref(topic))["deliveries"]
        return next((each for each in found if each["stage"] == stage and each["question"]), None)

    until(lambda: bot.thread(topic), "the thread")
    return until(arrived, stage, 2 * PATIENCE, 0.2)


def wait_for_answer(bot, topic, text):
    until(lambda: any(text in answer for answer in bot.answers(topic)), text, 2 * PATIENCE, 0.2)


def wait_for_rule(bot, subject):
    def ended():
        runs = get(bot, "/runs", result="done")["runs"]
        return next((run for run in runs if run["ref"].endswith(subject)), None)

    return get(bot, "/run", name=until(ended, f"the run for {subject}", pause=0.2)["id"])


def stored(bot, run_ids, delivery_id):
    """Read back what is at rest, leaving out the words that a release chooses as it shows them."""
    delivery = get(bot, f"/deliveries/{delivery_id}")
    kept = ("id", "ref", "title", "began_at", "stage", "plan", "question")
    runs = {name: get(bot, "/run", name=name) for name in run_ids}
    return {
        "runs": {name: run | {"thread": run["thread"]["id"]} for name, run in runs.items()},
        "open": get(bot, "/questions", state="open"),
        "answered": get(bot, "/questions", state="answered"),
        "delivery": {key: delivery[key] for key in kept},
        "events": get(bot, "/events"),
        "waiting jobs": [rule["waiting"] for rule in get(bot, "/rules")["rules"]],
        "room": get(bot, "/rooms/lobby")["messages"],
    }


def without_additions(new, old):
    """Drop the fields that `old` lacks, at any depth, since a release may add some."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_additions(new[key], old[key]) for key in new.keys() & old.keys()}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_additions, new, old))
    return new


def upgrade_gateway(bot, installed):
    """Return the file that holds the seconds by which the new gateway's clock is ahead."""
    bot.stop_gateway()
    (clock := bot.folder / "clock").write_bytes(struct.pack("d", 0))
    shim = Path(soak.__file__).with_name("clock")
    bot.gateway_env = {"PYTHONPATH": str(shim), "CLOCK_OFFSET_FILE": str(clock)}
    bot.installed = installed
    bot.start_gateway()
    return clock


def upgrade_bridge(bot, installed):
    bridge = bot.bridge
    bridge.stop()
    bridge.command[0] = installed.bin / "aaau-server"
    bridge.env["PATH"] = installed.path
    bridge.start()


@pytest.mark.both_databases
@pytest.mark.timeout(600)
def test_the_current_code_carries_on_all_that_the_release_began(bot, site, old, installed, offline):
    bot.script(AGENT)
    bot.script(AGENT, "reviewer")
    steps = [{"shell": LEAVE_WORK}, {"say": "I have asked."}]
    model = bot.real_agent("claude", steps, listed=False)
    bot.config["sources"] = {"alerts": {"token": SOURCE_TOKEN}}
    rule = {"name": "disk", "repo": f"home:{bot.project.name}", "prompt": "THE-RULE"}
    bot.config["rules"] = [rule | {"when": {"source": "alerts", "types": ["full"]}}]
    site.commit(bot.project, ".forgebot.toml", '[delivery]\nverify = [["cat", "greeting"]]')
    bot.start()

    def alert(subject):
        event = {"id": subject, "type": "full", "subject": subject}
        return post(bot, "/events", event, token=SOURCE_TOKEN)

    # The release leaves some of everything.
    asking = site.open_issue(bot.alice, bot.project, f"{bot.handle}:claude the ORIGINAL task")
    sleeping, delivering = bot.ask("COME-BACK"), bot.ask("/deliver a GREETING")
    alert("host-early")
    wait_for_rule(bot, "host-early")
    post(bot, "/rules/disk/pause")
    alert("host-held")
    settled = post(bot, "/questions", {"text": "Settled?", "options": ["Yes", "No"]})
    post(bot, f"/questions/{settled['id']}/answer", {"choice": 1})
    pending = post(bot, "/questions", {"text": "Deploy?", "options": ["Now", "Later"]})
    secret = post(bot, "/rooms", {"name": "lobby"})["session_id"]
    post(bot, "/rooms/lobby/messages", {"text": "Said under 0.2.0, in 日本語 too."})
    assert (bot.done(asking), bot.done(sleeping)) == ("I have asked.", "Planned.")
    delivery = wait_for_stage(bot, delivering, "plan_approval")
    wait_for_answer(bot, delivering, "Approve plan")
    for topic in (asking, sleeping, delivering):
        wait_for_state(bot, topic, "waiting")
    until(lambda: json.loads(aaau(bot, "ls", "--json")) == [], "every session to end")
    until(lambda: not get(bot, "/state", state="running")["threads"], "the gateway to see that")
    run_ids = [run["id"] for run in get(bot, "/runs")["runs"]]
    session = get(bot, "/run", name=bot.ref(sleeping))["sessions"][0]["id"]
    recording = aaau(bot, "replay", session, "--cast")

    live = bot.ask("STAY-ALIVE")
    bot.reached("upgraded")
    live_session = until(lambda: bot.thread(live)["session"], "the live session")
    [start] = bot.bridge.audit(event="started", session=live_session)
    assert start["command"][0] == str(old.python)
    before = stored(bot, run_ids, delivery["id"])
    assert (len(run_ids), len(before["open"]["questions"]), before["waiting jobs"]) == (4, 3, [1])

    # The new gateway shows the same, and sees the old runner through on the old bridge.
    clock = upgrade_gateway(bot, installed)
    assert without_additions(stored(bot, run_ids, delivery["id"]), before) == before
    bot.tell(live, "ONE-MORE thing")
    until(lambda: get(bot, "/thread", name=bot.ref(live))["open_messages"] == 2, "the steer")
    bot.release("upgraded")
    bot.status(live, r"\*\*Done\*\*")
    said = "\n".join(bot.answers(live))
    assert (said.count("Lived through it."), said.count("Heard the steer.")) == (1, 1)
    assert bot.git("show", f"forgebot/{live.number}:live") == "before the upgrade"
    assert f"forgebot/{live.number}" in site.pulls(bot.project)
    sessions = get(bot, "/run", name=bot.ref(live))["sessions"]
    assert [each["id"] for each in sessions] == [live_session]
    until(lambda: json.loads(aaau(bot, "ls", "--json")) == [], "the old runner to exit")

    # The new bridge keeps the old one's records.
    audit = bot.bridge.audit()
    upgrade_bridge(bot, installed)
    assert "Planned." in recording
    assert aaau(bot, "replay", session, "--cast") == recording
    route = partial(bot.api, "GET", "/v1/run/recording", params={"name": bot.ref(sleeping)})
    until(lambda: route().is_success, "the gateway to find the bridge")
    assert route().text == recording
    assert session in [each["id"] for each in json.loads(aaau(bot, "ls", "--all", "--json"))]
    assert bot.bridge.audit()[: len(audit)] == audit

    # All that was waiting goes on.
    model.add(
        {"when": "Publish", "history": "ORIGINAL", "shell": PUBLISH_WORK},
        {"history": "I have asked.", "say": "I remembered."},
    )
    bot.say(asking, "1")
    bot.tell(delivering, "/approve")
    post(bot, "/rules/disk/resume")
    assert "I remembered." in bot.done(asking, run=2)
    branch = f"forgebot/{asking.number}"
    assert bot.git("log", "-2", "--format=%s", branch) == "Rest\nUnpushed"
    files = (f"{branch}:{name}" for name in ("first", "second", "third"))
    assert bot.git("show", *files).split() == ["committed", "staged", "untracked"]
    assert "Ran for host-held." in str(wait_for_rule(bot, "host-held")["timeline"])
    assert alert("host-early")["duplicate"]
    assert wait_for_stage(bot, delivering, "decision")["id"] == delivery["id"]
    assert bot.forgebot("answer", pending["id"], "2").returncode == 0
    assert get(bot, f"/questions/{pending['id']}")["answer"] == "Later"
    assert post(bot, "/room/check", {"paths": ["first"]}, token=secret)["room"] == "lobby"

    assert bot.thread(sleeping)["state"] == "waiting"
    with clock.open("r+b") as file:
        file.write(struct.pack("d", 3600))
    assert "Woken, with my draft." in bot.done(sleeping, run=2)
