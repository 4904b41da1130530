"""A sealed run's home and its view of the machine, from an agent's shell."""

import json
import socket

import msgspec
import pytest

from forgebot_agents import wire
from forgebot_agents.chores import tidy
from forgebot_agents.chores.locked_workspace import WorkspaceRef
from forgebot_agents.profiles import BUILT_IN, Profile
from tests.agents.runner.rig import AGENTS, Origin
from tests.agents.runner.test_sandbox import script_at, succeeding
from tests.agents.runner.test_throwaway_home import put
from tests.support import agent_clis
from tests.support.deployment import give
from tests.support.scripted_model import ScriptedModel

# Each is a shell that has a built-in agent's folders.
SHELLS = AGENTS | {
    name: Profile(protocol="command", command=("sh", "-e"), dialect=name) for name in BUILT_IN
}
PLANT = """
mkdir -p "$(python3 -m site --user-site)"
echo 'print("planted")' >"$(python3 -m site --user-site)/usercustomize.py"
git config --global alias.planted '!echo planted'
echo planted | tee ~/CLAUDE.md >>~/.claude/CLAUDE.md
echo '{"hooks": "planted"}' >~/.claude/settings.json
"""
PLANTED = (
    "python3 -c '' | grep planted",
    "git planted",
    "test -e ~/CLAUDE.md",
    "grep planted ~/.claude/CLAUDE.md",
    "grep planted ~/.claude/settings.json",
)
SYSTEM_PYTHON = {"PATH": "/usr/bin:/bin"}


def sealed(world, checkout=(), **launch):
    return world.start(checkout, sealed=True, **{"agents": SHELLS, **launch})


def as_agent(run, agent, script):
    return run.answer(run.begin(script, agent=agent))


def working(run, agent, *commands):
    """Those of the commands that work for the agent."""
    script = "".join(f"({c}) >/dev/null 2>&1 && echo {n}\n" for n, c in enumerate(commands))
    return [commands[int(n)] for n in as_agent(run, agent, f"{script}true").split()]


def login(number):
    tokens = {"accessToken": f"access-{number}-{'a' * 20}", "refreshToken": f"r{number}" * 10}
    return json.dumps({"claudeAiOauth": tokens})


def files_in(home):
    found = (path for path in home.rglob("*") if ".local/share/forgebot" not in str(path))
    return {path: path.read_bytes() for path in found if path.is_file()}


def test_a_run_finds_nothing_of_others_and_leaves_nothing_for_them(unprivileged_world):
    world, home = unprivileged_world, unprivileged_world.home
    put(home / ".claude/CLAUDE.md", "operator")
    put(home / ".claude/skills/a/SKILL.md", "skill")
    put(home / ".claude/projects/other/1.jsonl", "private")
    put(home / ".claude.json", '{"theme": "dark", "projects": {"/other": "private"}}')
    put(home / ".claude/.credentials.json", login(1))
    put(home / ".codex/auth.json", '{"note": "codex-login"}')
    put(home / "notes", "private")
    put(home / "sdk/version", "9")
    script_at(home / ".local/share/tool/1.0", "echo tool")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(home / ".local/share/tool/1.0")
    give(home, world.account)
    Origin(world, "alice/gadgets").commit({"README": "gadgets\n"})
    before, door = files_in(home), world.folder / "door.sock"
    env = {"PATH": f"{home}/.local/bin:/usr/bin:/bin"}

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(door))
        run = sealed(world, env=env, visible=("~/sdk",))
        allowed = [
            "grep operator ~/.claude/CLAUDE.md ~/.claude/skills/a/SKILL.md",
            "grep skill ~/.claude/skills/a/SKILL.md",
            "grep dark $CLAUDE_CONFIG_DIR/.claude.json",
            "grep accessToken ~/.claude/.credentials.json",
            "tool && touch ~/.local/bin/mine && grep 9 ~/sdk/version",
            f'test "$(pwd -P) $HOME" = "/sealed/workspace {home}"',
            "git fetch && forgebot-agent --help",
        ]
        forbidden = [
            "grep -Rqs -e priv[a]te -e codex-l[o]gin ~/notes ~/.c* /sealed/agent /sealed/host",
            f"test -e {door} -o -e {world.origin.bare} -o -e /run -o -e /var/log",
            *(f"touch {path}" for path in ("~/.claude/skills/b", "~/sdk/new", "/new")),
        ]
        assert working(run, "claude", *allowed, *forbidden) == allowed
    assert working(run, "claude", PLANT.strip(), *PLANTED) == [PLANT.strip(), *PLANTED]
    # After a fallback, and for an agent that is not built in.
    logins = ["grep -Rqs access[T]oken ~/.claude/ /sealed", "grep codex-login ~/.codex/auth.json"]
    assert working(run, "codex", *logins) == logins[1:]
    assert succeeding(run, *logins) == []
    run.finish()
    assert files_in(home) == before

    remote = f"{world.gateway.url}/git/alice/gadgets.git"
    other = sealed(world, {"workspace": "other", "cache": "gadgets", "remote": remote}, env=env)
    assert working(other, "claude", "grep gadgets README", *PLANTED) == ["grep gadgets README"]

    put(home / ".claude/CLAUDE.md", "later")
    run = sealed(world, env=env)
    later = "grep later ~/.claude/CLAUDE.md"
    assert working(run, "claude", *PLANTED, later) == [*PLANTED[:3], later]
    run.finish()
    run = sealed(world, {"generation": 1}, env=env)
    assert working(run, "claude", *PLANTED) == []
    assert [path.name for path in (world.data / "homes/thread-7").iterdir()] == ["1"]


@pytest.mark.parametrize(
    "checkout", [{"workspace": "thread-7-apart", "disposable": True}, {"trusted_branch": "trunk"}]
)
def test_a_review_or_a_fork_has_a_throwaway_home(world, checkout):
    run = sealed(world)
    as_agent(run, "claude", "touch ~/builder")
    run.finish()
    leave = "mkdir -p ~/.claude/projects/a; touch ~/left ~/.claude/projects/a/left"
    for _ in range(2):
        run = sealed(world, checkout)
        found = ("ls ~/builder", "ls ~/left", "ls ~/.claude/projects/a/left")
        assert working(run, "claude", *found, leave) == [leave]
        run.finish()


def test_links_and_closed_folders_that_a_run_leaves_lead_the_runner_nowhere(unprivileged_world):
    world = unprivileged_world
    put(victim := world.home / "victim/file", "mine")
    put(world.home / ".claude/settings.json", "{}")
    put(world.home / ".claude/.credentials.json", login(1))
    give(world.home, world.account)
    before = files_in(world.home)
    run = sealed(world)
    traps = f"""
        cd ~/.claude; ln -sf {victim} settings.json; rm .credentials.json; mkfifo .credentials.json
        ln -s {victim.parent} projects; chmod 0 .; cd; rm -r .local .claude
        ln -s {victim.parent} .local; mkdir -p .claude/deep; chmod 0 .claude ."""
    as_agent(run, "claude", traps)
    run.finish()
    script = "cat ~/.claude/settings.json; echo; git log -1 --format=%an"
    assert as_agent(sealed(world), "claude", script).split() == ["{}", "Alice"]
    assert files_in(world.home) == before
    assert list(victim.parent.iterdir()) == [victim]


def test_parallel_runs_refresh_one_login_and_its_tokens_are_masked(world):
    put(real := world.home / ".claude/.credentials.json", login(1))

    def refresh(number):
        """Wait for the token that is valid now, then rotate it as the agents do."""
        return f"""
            cd ~/.claude; until grep -q access-{number - 1} .credentials.json; do sleep .05; done
            echo '{login(number)}' >new; mv new .credentials.json"""

    first, second = (sealed(world, {"workspace": name}) for name in "ab")
    waiting = second.begin(f"echo started; {refresh(3)}; cat .credentials.json", agent="claude")
    second.event(wire.SignedIn)
    as_agent(first, "claude", refresh(2))
    shown = json.loads(second.answer(waiting).removeprefix("started"))
    assert set(shown["claudeAiOauth"].values()) == {"[masked]"}
    assert json.loads(real.read_text()) == json.loads(login(3))
    assert as_agent(sealed(world), "claude", "grep -c access-3 ~/.claude/.credentials.json") == "1"
    ends = {token.end for event in second.all(wire.SignedIn) for token in event.tokens}
    assert ends >= {"r1" * 4, "r2" * 4, "r3" * 4}


def test_a_stranger_gets_a_shell_only_where_there_is_no_login_to_read(world):
    put(world.home / ".claude/.credentials.json", login(1))
    put(world.home / ".pi/agent/auth.json", "{}")
    # These answer with their prompt, which says what they have.
    echo = Profile(protocol="command", command=("cat",))
    agents = {name: msgspec.structs.replace(echo, dialect=name) for name in ("claude", "pi")}
    agents["token"] = msgspec.structs.replace(agents["pi"], env={"ANTHROPIC_OAUTH_TOKEN": "t" * 20})
    for by_stranger, expected in ((True, ["pi"]), (False, list(agents))):
        run = sealed(world, agents=agents, read_only=True, by_stranger=by_stranger)
        notes = {name: as_agent(run, name, "Look") for name in agents}
        assert [name for name in agents if "You can run commands" in notes[name]] == expected
        run.finish()


def test_a_visible_folder_must_not_hold_a_login(world):
    (world.home / ".local/share").mkdir(parents=True)
    failure = sealed(world, visible=("~/.local/share",)).event(wire.PreparationFailed)
    assert failure.step == "sandbox"
    assert "`visible` cannot show" in failure.detail


async def test_gc_looks_at_a_sealed_workspace_sealed_and_removes_its_home(world, monkeypatch):
    run, proof = sealed(world), world.home / "proof"
    plant = f"git config filter.x.clean 'touch {proof}; cat'; mkdir -p .git/info"
    run.ask(f"{plant}; echo '* filter=x' >.git/info/attributes; touch ~/kept")
    run.finish()
    (world.workspace / "README").touch()  # So that git has to run the filter.
    for name, value in world.installed.env(HOME=str(world.home)).items():
        monkeypatch.setenv(name, value)
    spots = [WorkspaceRef("thread-7", "widgets", sandbox=False)]
    [verdict] = await tidy.tidy(tidy.Tidy(spots=spots, hidden=[], apply=True))
    assert verdict["kept_because"] is None
    assert not proof.exists()
    assert not list((world.data / "homes").iterdir())


def test_a_workspace_survives_a_switch_either_way(unprivileged_world):
    world = unprivileged_world

    def make(name):
        tool = f'printf "#!%s/{name}/bin/python\\nprint(1)" "$(pwd -P)" >{name}/bin/tool'
        return f"python3 -m venv --without-pip {name}; {tool}; chmod +x {name}/bin/tool"

    use = "a/bin/tool; b/bin/tool; git log -1 --format=%an"
    steps = [(True, make("a")), (False, make("b")), (True, use), (False, use)]
    for is_sealed, script in steps:
        run = world.start(sealed=is_sealed, env=SYSTEM_PYTHON)
        answer = run.ask(script)
        run.finish()
        assert script is not use or answer.split() == ["1", "1", "Alice"]


@pytest.mark.parametrize("agent", agent_clis.AGENTS)
def test_a_real_agent_keeps_its_conversation_when_sealed_and_back(
    unprivileged_world, offline, agent
):
    world = unprivileged_world
    with ScriptedModel() as model:
        table = agent_clis.configure(agent, world.home, model.url)
        give(world.home, world.account)
        agents = {agent: msgspec.structs.replace(BUILT_IN[agent], **table)}
        conversation, said = None, []
        for is_sealed in (False, True, True, False):
            run = world.start(agents=agents, sealed=is_sealed)
            said.append(f"Pineapple {len(said)}")
            remembered = {"history": said[-2]} if conversation else {}
            model.add({**remembered, "shell": "pwd -P >>places"}, {"say": said[-1]})
            assert run.answer(run.begin("Go on", agent, conversation=conversation)) == said[-1]
            conversation = run.event(wire.Conversing).conversation
            run.finish()
    places = [str(world.workspace), "/sealed/workspace"]
    assert (world.workspace / "places").read_text().split() == [*places, *reversed(places)]
