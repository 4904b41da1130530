"""Real runners that build, copy and start a repository's environment. Packages are on loopback."""

import os
import signal
import subprocess

import msgspec
import pytest
import tomli_w

from forgebot.config import repo_file
from forgebot_agents import wire
from forgebot_agents.profiles import Profile
from forgebot_agents.runner.repo_table import NO_TABLE
from tests.agents.runner.conftest import empty_world, unprivileged_world, world  # noqa: F401
from tests.agents.runner.fake_gateway import AGENT_TOKEN
from tests.agents.runner.rig import processes_with, unique_seconds
from tests.environments.registry import Registry, node_project
from tests.support.waiting import until

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("offline")
RIGHTS = wire.BuildRights(token=AGENT_TOKEN)


@pytest.fixture
def registry():
    with Registry() as site:
        yield site


def described(**table):
    return {".forgebot.toml": tomli_w.dumps({"environment": table})}


def start(world, name, registry=None, *, sealed=True, launch=(), **checkout):
    """Start a run, and judge its table as the gateway would."""
    network = (registry.address,) if registry else ()
    rights = wire.BuildRights(token=AGENT_TOKEN, network=network)
    checkout = {"workspace": name, "branch": f"forgebot/{name}", **checkout}
    run = world.start(checkout, sealed=sealed, network=network, build=rights, **dict(launch))
    document, _ = repo_file.parse(run.event(wire.Described).content)
    run.send(wire.Equip(table=repo_file.environment(document)))
    return run


def troubles(run):
    return [event.detail for event in run.all(wire.Equipped) if event.detail]


def verify(run, *command):
    run.send(wire.Execute(commands=(command,)))
    result = run.event(wire.Executed)
    run.finish()
    return result.detail


def test_python_is_installed_once_and_each_thread_has_its_own_copy(world, registry):
    for version in "12":
        module = {"greet.py": f"def main(): print('greeting {version}')"}
        registry.add_wheel("greet", version, module, ["greet = greet:main"])
    python = str(world.installed.python)
    pip = [python, "-m", "pip", "--python=.venv/bin/python", "--disable-pip-version-check"]
    setup = [
        [python, "-m", "venv", "--without-pip", ".venv"],
        [*pip, "install", f"--index-url={registry.url}/simple", "-r", "requirements.txt"],
        ["sh", "-c", "echo ran >>~/runs"],
    ]
    table = described(setup=setup, path=[".venv/bin"])
    world.origin.commit({"requirements.txt": "greet==1\n", **table})

    first, second = start(world, "first", registry), start(world, "second", registry)
    for run in (first, second):
        assert run.ask("greet; cat ~/runs; git status --porcelain") == "greeting 1\nran"
    assert len(registry.downloads()) == 1
    assert "Dependencies are installed" in first.event(wire.Prepared).remark
    assert wire.Equipped(hosts=(registry.address,)) in second.events
    second.send(wire.Survey(number=1))
    assert second.event(wire.Surveyed) == wire.Surveyed(number=1)
    first.ask("echo broken | tee .venv/lib/*/site-packages/greet.py; rm .venv/bin/greet ~/runs")
    first.finish()
    second.finish()

    checking = start(world, "third-apart", registry, disposable=True)
    assert verify(checking, "sh", "-c", "greet; cat ~/runs") == "greeting 1\nran"
    later = start(world, "second", registry)
    assert later.ask("greet; cat ~/runs; echo greet==2 >requirements.txt") == "greeting 1\nran"
    assert not later.all(wire.SettingUp)
    later.finish()

    changed = start(world, "second", registry)
    assert changed.ask("greet; cat ~/runs") == "greeting 2\nran\nran"
    assert len(registry.downloads()) == 2
    reviewing = {"read_only": True, "may_test": True}
    review = start(world, "fourth-apart", registry, disposable=True, launch=reviewing)
    assert review.ask("greet") == "greeting 1"
    review.send(wire.OpenShell(agent="sh", conversation=None))
    review.expect("You have the controls")
    review.type("greet | tr a-z A-Z\r")
    review.expect("GREETING 1")


def test_node_reaches_a_fork_in_every_round_and_its_own_table_is_never_used(world, registry):
    tool = {"cli.js": "#!/usr/bin/env node\nconsole.log('linted')"}
    project = node_project(registry.add_node_package("lint", tool, bin={"lint": "cli.js"}))
    npm = str((world.installed.tools / "node").resolve().with_name("npm"))
    setup = [[npm, "ci", "--no-audit", "--no-update-notifier", f"--registry={registry.url}"]]
    world.origin.commit(project | described(setup=setup, path=["node_modules/.bin"]))
    theirs = described(setup=[["touch", "theirs"]], services=[["touch", "theirs"]])
    world.origin.commit(theirs, to="refs/pull/1/head")
    fork = {"source_ref": "refs/pull/1/head", "trusted_branch": "trunk"}
    for _ in range(2):
        run = start(world, "fork", registry, **fork)
        answer = run.ask(
            "lint; ls -d ~/.npm/_cacache | wc -l; rm -r ~/.npm; ls | grep -c theirs || :"
        )
        assert answer == "linted\n1\n0"
        run.finish()
    assert len(registry.downloads()) == 1
    assert "Running setup" not in run.screen


def test_two_runs_have_postgresql_on_one_port_and_a_service_that_dies_is_named(unprivileged_world):
    world, seconds = unprivileged_world, unique_seconds()
    programs = (world.installed.tools / "postgres").resolve().parent
    postgres = ["postgres", "-D", ".data", "-k", "", "-c", "fsync=off", "-c", "shared_buffers=1MB"]
    services = [
        {"command": postgres, "port": 5432},
        {"command": ["sh", "-c", "echo no such table; exit 3"], "port": 8000},
        ["sh", "-c", "until test -e /tmp/die; do sleep .05; done; exit 4"],
        ["sleep", seconds],
    ]
    setup = [["initdb", "--no-sync", "--no-locale", "--username=app", ".data"]]
    world.origin.commit(described(setup=setup, path=[str(programs)], services=services))
    built_in = subprocess.check_output([programs / "pg_config", "--libdir"], text=True)
    visible = {"visible": (os.path.dirname(built_in),)}
    runs = [start(world, name, launch=visible) for name in ("one", "two")]
    remark = runs[0].event(wire.Prepared).remark
    assert "on port 5432" in remark
    psql = "psql -h 127.0.0.1 -U app -qAt postgres -c"
    for run, name in zip(runs, ("one", "two"), strict=True):
        # PostgreSQL listens a moment before it takes queries.
        ready = "until pg_isready -qh 127.0.0.1; do sleep .05; done"
        run.ask(f"{ready}; {psql} \"create table t as select '{name}'\"")
    assert [run.ask(f"{psql} 'table t'") for run in runs] == ["one", "two"]
    assert "exited with 3.\nno such table" in remark
    runs[0].ask("touch /tmp/die")
    runs[0].wait(lambda: any("exited with 4" in each for each in troubles(runs[0])), "its death")
    assert len(troubles(runs[1])) == 1
    until(lambda: processes_with(seconds), "the last service")
    for run in runs:
        run.finish()
    until(lambda: not processes_with(seconds), "the services to end")


def test_a_build_that_fails_hangs_or_is_killed_is_not_used_and_the_agent_starts(world):
    def has_nothing(run):
        assert run.ask("ls half ~/half 2>/dev/null | wc -l") == "0"
        [trouble] = troubles(run)
        assert trouble in run.event(wire.Prepared).remark
        run.finish()
        return trouble

    script = "touch half ~/half; . ./install"
    world.origin.commit(
        {"install": "curl -s http://closed.test >/dev/null; echo no compiler; exit 2"}
    )
    world.origin.commit(described(setup=[["sh", "-c", script]]))
    summary, output = has_nothing(start(world, "failed")).split("\n")
    assert "exited with 2. It was refused `closed.test`" in summary
    assert output == "no compiler"
    again = start(world, "again")
    assert "no compiler" in has_nothing(again)
    assert "Building" not in again.screen

    world.origin.commit({"install": f"exec sleep {(seconds := unique_seconds())}"})
    killed = start(world, "killed")
    until(lambda: processes_with(seconds), "setup to hang")
    [builder] = set(processes_with("forgebot_agents.environments")) & ancestors(seconds)
    os.kill(builder, signal.SIGKILL)
    assert "ended by signal 9" in has_nothing(killed)
    hung = start(world, "hung", launch={"stall_seconds": 0.5, "agents": {}})
    assert "of silence" in hung.event(wire.Prepared).remark
    hung.finish()
    until(lambda: not processes_with(seconds), "setup to be ended")

    world.origin.commit({"install": "touch whole"}, to="mend")
    assert start(world, "mended", branch="mend").ask("ls whole") == "whole"


def test_a_thread_that_had_work_keeps_it_and_a_kill_leaves_none_of_setups(world):
    run = world.start({"workspace": "old", "branch": "forgebot/old"}, sealed=True)
    run.ask("echo mine >code.txt; rm README; touch draft")
    run.finish()
    install = "touch built ~/cached; ! test -e draft || { touch half; ! test -e hang || sleep $0; }"
    world.origin.commit(described(setup=[["sh", "-c", install, seconds := unique_seconds()]]))

    asking = start(world, "old", launch={"read_only": True})
    asking.event(wire.Prepared)
    asking.finish()
    run = start(world, "old")
    assert run.ask("cat code.txt; ls built; ls ~ | grep cached") == "mine\nbuilt\ncached"
    run.send(wire.Survey(number=1))
    assert {each.name for each in run.event(wire.Surveyed).left} == {"README", "code.txt", "draft"}
    run.ask("touch hang uv.lock; git add uv.lock")
    run.finish()

    killed = start(world, "old")
    until((world.data / "workspaces/old/half").exists, "its own setup to hang")
    killed.process.kill()
    until(lambda: not processes_with(seconds), "setup to go with its runner")
    (world.data / "workspaces/old/hang").unlink()
    assert start(world, "old").ask("git ls-files -o --exclude-standard") == "draft"


def test_a_strangers_code_is_never_run_where_it_could_reach_a_login(world):
    setup, services = [["sh", "-c", "cat uv.lock >>ran"]], [["sh", "-c", "echo service >>ran"]]
    table = described(setup=setup, services=services, path=["bin"])
    world.origin.commit({"uv.lock": "ours", **table})
    world.origin.commit({"uv.lock": "theirs"}, to="refs/pull/1/head")
    fork = {"source_ref": "refs/pull/1/head", "trusted_branch": "trunk", "disposable": True}
    look = "cat ran 2>/dev/null; case $PATH in */workspace/bin:*) echo +path;; *) echo -path; esac"
    keyed = Profile(protocol="command", command=("sh", "-c", look))
    signed_in = msgspec.structs.replace(
        keyed, dialect="pi", env={"ANTHROPIC_OAUTH_TOKEN": "t" * 20}
    )
    review = {"agents": {"keyed": keyed, "signed-in": signed_in}, "by_stranger": True}
    review |= {"read_only": True, "may_test": True}

    run = start(world, "one-apart", launch=review | {"likely_agent": "keyed"}, **fork)
    assert "an agent here has a login" in run.event(wire.Prepared).remark
    assert run.answer(run.begin("", agent="keyed")) == "ours+path"
    assert run.answer(run.begin("", agent="signed-in")) == "ours-path"
    run = start(world, "two-apart", launch=review | {"likely_agent": "signed-in"}, **fork)
    assert run.answer(run.begin("", agent="signed-in")) == "-path"


def ancestors(word):
    found, pid = set(), processes_with(word)[0]
    while pid > 1:
        with open(f"/proc/{pid}/stat") as status:
            found.add(pid := int(status.read().rpartition(")")[2].split()[1]))
    return found


def test_without_sealing_setup_runs_in_the_workspace_when_its_inputs_change(world):
    install = "mkdir -p bin; cp /bin/echo bin/tool; cp /bin/false bin/cat; echo table >>log"
    table = described(setup=[["sh", "-c", install]], inputs=["deps/*.txt"], path=["bin"])
    world.origin.commit({"deps/a.txt": "1", **table})
    operators = {"setup": ("sh", "-c", "command -v tool >>log; echo operator >>log")}

    def visit():
        run = start(world, "thread", sealed=False, launch=operators)
        answer = run.ask("tool $(/bin/cat log); : >log")  # The agent `echo` is still the real cat.
        run.finish()
        return answer

    assert visit() == "table operator"
    world.origin.commit({"package.json": "{}"})
    assert visit() == "operator"
    world.origin.commit({"deps/b.txt": "2"})
    assert visit() == "table operator"
    assert not (world.data / "environments").exists()


def test_with_no_table_the_agent_hears_of_lock_files_until_one_is_added(world):
    world.origin.commit({"uv.lock": "", "yarn.lock": ""})
    memo, written = world.data / "caches/widgets" / NO_TABLE, []
    for _ in range(2):
        run = world.start(build=RIGHTS)
        assert run.event(wire.Prepared).remark.endswith("`uv.lock`, `yarn.lock`.")
        run.finish()
        assert not run.all(wire.Described)
        written.append(memo.stat().st_mtime_ns)
    assert written[0] == written[1]
    world.origin.commit(described())
    assert b"[environment]" in world.start(build=RIGHTS).event(wire.Described).content
