"""A sealed run's network, from its agent's shell. Every name here ends at a server on loopback."""

import io
import json
import random
import zipfile
from hashlib import sha256

import pytest
from msgspec.structs import replace

from forgebot_agents import wire
from forgebot_agents.profiles import BUILT_IN, ApiKey
from tests.agents.runner.rig import AGENTS, BRANCH, git
from tests.sealing.servers import Site, certificate_for
from tests.support import agent_clis
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.usefixtures("offline")

KEY, OTHER_KEY = "sk-the-real-key-of-this-agent", "sk-the-key-of-another-agent"
STATUS = "curl -s -o /dev/null -w '%{http_code}\\n'"


def traffic(run):
    """The whole run's figures, by host."""
    totals = {}
    for each in (host for event in run.all(wire.Traffic) for host in event.hosts):
        total = totals.setdefault(each.host, {})
        for name in ("sent", "received", "refusals", "is_noise"):
            total[name] = total.get(name, 0) + getattr(each, name)
    return totals


def test_a_run_has_its_own_loopback_and_only_the_listed_ports_of_the_hosts(unprivileged_world):
    world = unprivileged_world
    with Site() as listed, Site() as unlisted:
        listed.files["/large"] = large = random.Random(1).randbytes(5_000_000)
        # Setup's server takes a port that is in use on the host.
        serve = f"{world.installed.python} -m http.server -b 127.0.0.1 {unlisted.port}"
        wait = f"until curl -s {unlisted.url}; do sleep .1; done"
        setup = ("sh", "-c", f"{serve} >/dev/null 2>&1 & {wait}")
        run = world.start(sealed=True, network=(listed.address,), setup=setup)
        answer = run.ask(f"""
            curl -s {unlisted.url}/README
            curl -s {listed.url}/large | sha256sum
            curl -s --noproxy '' {listed.url}/large | sha256sum
            curl -s --noproxy '' --proxytunnel {listed.url}/large | sha256sum
            head -c 3000000 /dev/zero | curl -s --noproxy '' --data-binary @- {listed.url}; echo
            curl -s --noproxy '' {unlisted.url}
            git commit -q --allow-empty -m Sealed && git push -q
            git ls-remote https://git.example.invalid/alice/widgets.git | wc -l
            tail -n +3 /proc/net/dev | cut -d: -f1 | grep -x ' *lo'
        """)
        own, *digests, upload, refusal, refs, _ = answer.splitlines()
        assert own == "widgets"
        assert digests == [f"{sha256(large).hexdigest()}  -"] * 3
        assert (upload, refs) == ("got 3000000", "3")
        assert "private address. Only the operator" in refusal
        assert world.origin.git("log", "-1", "--format=%s", BRANCH) == "Sealed"

        run.type("/takeover\r")
        run.expect("You have the controls")
        run.type(f"curl -s {unlisted.url}/README {listed.url}\r")
        run.expect("widgets")
        run.expect("hello")
        run.finish()
        assert not unlisted.requests
        figures = traffic(run)
        assert set(figures) == {listed.address, unlisted.address}
        assert 15_000_000 < figures[listed.address]["received"] < 15_010_000
        assert 3_000_000 < figures[listed.address]["sent"] < 3_010_000


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("w-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: w\nVersion: 1\n")
        archive.writestr("w-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    return content.getvalue()


def test_tools_work_through_the_hosts_own_proxy_and_grants_apply_at_once(world):
    pem = certificate_for(world.folder, "pkg.example.org", "docs.example.net")
    git(world.origin.bare, "update-server-info")
    with Site(pem) as site, Site(behind=site) as proxy:
        site.files |= {
            "/simple/w/": b'<a href="/w-1-py3-none-any.whl">w</a>',
            "/w-1-py3-none-any.whl": wheel(),
            "/w": json.dumps({"name": "w", "dist-tags": {"latest": "1.2.3"}, **VERSIONS}).encode(),
            "/r.git/info/refs": (world.origin.bare / "info/refs").read_bytes(),
        }
        trust = ("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
        inherited = dict.fromkeys(("http_proxy", "https_proxy"), f"me:p%40ss@{proxy.address}")
        inherited |= dict.fromkeys(trust, str(pem)) | {"no_proxy": "127.0.0.1"}
        options = {"network": ("*.example.org",), "network_requests": True}
        run = world.start(inherited=inherited, sealed=True, **options)
        npm = (world.installed.tools / "node").resolve().with_name("npm")
        answer = run.ask(f"""
            curl -s https://pkg.example.org/ http://pkg.example.org/; echo
            git ls-remote https://pkg.example.org/r.git trunk | wc -l
            {world.installed.python} -m pip download -q --disable-pip-version-check \\
                -i https://pkg.example.org/simple w && ls *.whl
            {npm} view --no-update-notifier --registry https://pkg.example.org w version
            env | grep -c 'p%40ss' || true
            {STATUS} -X TRACE http://pkg.example.org/
            curl -s http://docs.example.net/
            {STATUS} http://http-intake.logs.datadoghq.com/
        """)
        *worked, refusal, noise = answer.splitlines()
        assert worked == ["hellohello", "1", "w-1-py3-none-any.whl", "1.2.3", "0", "400"]
        assert 'forgebot-agent allow docs.example.net "REASON"' in refusal
        assert noise == "403"
        assert {headers["Proxy-Authorization"] for *_, headers in proxy.requests} == {
            "Basic bWU6cEBzcw=="
        }
        assert not any("example.net" in path for _, path, _ in proxy.requests)
        run.wait(lambda: "docs.example.net" in traffic(run), "the refusal's report")

        run.send(wire.Allow(hosts=("docs.example.net",)))
        assert run.ask("curl -s https://docs.example.net/") == "hello"
        waiting = run.begin("curl -sN -d stream https://docs.example.net/ || echo cut")
        run.wait(lambda: site.requests[-1][0] == "POST", "the long request")
        run.send(wire.Allow(hosts=()))
        assert run.answer(waiting).endswith("cut")
        assert run.ask(f"{STATUS} http://docs.example.net/") == "403"
        run.finish()
        assert traffic(run)["http-intake.logs.datadoghq.com"]["is_noise"]
        assert not traffic(run)["docs.example.net"]["is_noise"]


VERSIONS = {"versions": {"1.2.3": {"name": "w", "version": "1.2.3"}}}


def test_the_run_has_placeholders_and_only_model_routes_get_the_key(world):
    pem = certificate_for(world.folder, "localhost")
    with Site(pem) as provider, Site() as other:
        own = {"ANTHROPIC_BASE_URL": f"https://localhost:{provider.port}/api"}
        described = ApiKey(variable="ACME", url=other.url, url_variable="ACME_URL", header="Acme")
        agents = {
            "sh": replace(AGENTS["sh"], env=own | {"ANTHROPIC_API_KEY": KEY}),
            "acme": replace(AGENTS["sh"], api_keys=(described,)),
        }
        run = world.start(
            inherited={"SSL_CERT_FILE": str(pem), "GROQ_API_KEY": "sk-the-accounts"},
            sealed=True,
            agents=agents,
            env={"ACME": OTHER_KEY, "CLAUDE_CODE_OAUTH_TOKEN": "sk-the-login"},
            setup=("sh", "-c", "env > setup.env"),
        )
        call = 'curl -sN -H "x-api-key: $ANTHROPIC_API_KEY" -H "X-Note: $ANTHROPIC_API_KEY"'
        answer = run.ask(f"""
            cat setup.env /proc/*/environ /proc/*/cmdline 2>/dev/null | grep -ac "sk-th[e]" || true
            {call} -d hi $ANTHROPIC_BASE_URL/v1/messages $ANTHROPIC_BASE_URL/v1/messages; echo
            {call} -d refuse $ANTHROPIC_BASE_URL/v1/messages; echo
            {call} -d refuse-with-200 -w ' %header{{x-key}}\\n' $ANTHROPIC_BASE_URL/v1/messages
            {call} -d refuse-compressed --compressed $ANTHROPIC_BASE_URL/v1/messages
            {call} -d redirect -w '%header{{location}}\\n' $ANTHROPIC_BASE_URL/v1/messages
            {call} -d hi $ANTHROPIC_BASE_URL/v1/files
            {STATUS} {other.url} || true
            {call} -d stream $ANTHROPIC_BASE_URL/v1/messages > stream &
            until grep -s first stream; do sleep .05; done; kill $!
        """)
        assert answer.splitlines() == [
            "0",
            "got 2got 2",
            '{"wrong key": "[masked]"}',
            '{"wrong key": "[masked]"} [masked]',
            f"forgebot: localhost:{provider.port} answered 401, with a compressed text.",
            "/files?key=[masked]",
            "forgebot: The key is for model requests only, not POST /api/v1/files",
            "000",
            "first",
        ]
        assert provider.hung_up.wait(PATIENCE)
        seen = {(path, headers["x-api-key"]) for _, path, headers in provider.requests}
        assert seen == {("/api/v1/messages", KEY)}
        assert "placeholder" in provider.requests[0][2]["X-Note"]

        relay = run.ask("echo $ANTHROPIC_BASE_URL")
        script = f"""
            curl -s -H "Acme: $ACME" -d hi $ACME_URL/chat/completions; echo
            {STATUS} -d hi {relay}/v1/messages || true
        """
        assert run.answer(run.begin(script, agent="acme")).split("\n") == ["got 2", "000"]
        assert other.requests[0][2]["Acme"] == OTHER_KEY


def test_a_run_that_cannot_be_sealed_does_not_start(world):
    setup = ("touch", "ran")
    run = world.start(sealed=True, env={"all_proxy": "socks5://127.0.0.1:1"}, setup=setup)
    failure = run.event(wire.PreparationFailed)
    assert (failure.step, "`all_proxy`" in failure.detail) == ("sandbox", True)
    assert run.exit_status() == 1
    assert not (world.workspace / "ran").exists()


def keyed(agent, home, url):
    """The scripted model's settings, with the key in a variable and the URL in a file."""
    table = agent_clis.configure(agent, home, url)
    env = table["env"]
    if agent == "claude":
        env["ANTHROPIC_API_KEY"] = env.pop("CLAUDE_CODE_OAUTH_TOKEN")
        (home / ".claude").mkdir()
        settings = {"env": {"ANTHROPIC_BASE_URL": env.pop("ANTHROPIC_BASE_URL")}}
        (home / ".claude/settings.json").write_text(json.dumps(settings))
    files = {
        "pi": (".pi/agent/models.json", "$SCRIPTED_KEY"),
        "opencode": (".config/opencode/opencode.json", "{env:SCRIPTED_KEY}"),
    }
    if agent in files:
        path, reference = home / files[agent][0], files[agent][1]
        path.write_text(path.read_text().replace(agent_clis.KEY, reference))
        env["SCRIPTED_KEY"] = agent_clis.KEY
    return replace(BUILT_IN[agent], **table)


@pytest.mark.parametrize("agent", agent_clis.AGENTS)
def test_a_real_agent_works_without_ever_holding_its_key(world, agent):
    look = "echo found $(cat /proc/*/environ | grep -ac dummy-key-of) keys"
    with ScriptedModel([{"shell": look}, {"when": "found 0 keys", "say": "None."}]) as model:
        run = world.start(sealed=True, agents={agent: keyed(agent, world.home, model.url)})
        assert run.answer(run.begin("Look", agent=agent)) == "None."
        assert run.event(wire.Spent).usage.input_tokens
        run.finish()
        assert model.keys == {agent_clis.KEY}
        news = [host for host, each in traffic(run).items() if not each["is_noise"]]
        assert news == [model.url.removeprefix("http://")]
