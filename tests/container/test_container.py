"""The image and compose.yaml, under Docker Compose and podman, beside a real Gitea."""

import json
import re
import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pexpect
import pytest

from forgebot.runs.posting import is_status
from tests.container.engine import output
from tests.container.project import CONTAINER, HOST, IMAGE, example
from tests.support.agent_clis import KEY
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import PATIENCE, until

pytestmark = [pytest.mark.container, pytest.mark.timeout(1800)]

CONFIG = "/etc/forgebot/forgebot.toml"
SERVER_ADVICE = re.compile("sudo|systemctl|journalctl")
LOOK_AROUND = f"""
echo "I am $(id -un), first process $(cat /proc/1/comm), $(grep CapEff /proc/self/status)"
printf 'all:\\n\\t@echo made\\n' | make -f - | jq -R .
cat /etc/forgebot/home.token >/dev/null 2>&1 || echo 'no token'
curl -s --noproxy '*' -m 5 http://{HOST}:$FORGE_PORT >/dev/null || echo 'no way out'
echo "key $ANTHROPIC_API_KEY"
echo Hello > greeting && git add greeting && git commit -qm Greet && git push -q origin HEAD
echo 'It greets.' | forgebot-agent pr --title Greet
"""


def init(project, forge):
    answers = ["--url", forge.inner_url, "--user", forge.alice.login, "--agent", "claude"]
    command = ["run", "--rm", "forgebot", "init", *answers, "--token-file", "-"]
    return project.compose(*command, input=forge.bot.token)


def posts(forge, issue, *, statuses=False):
    texts = (post.text for post in forge.posts(issue, forge.bot))
    return [text for text in texts if is_status(text) == statuses]


def answer(forge, issue, count=1):
    return until(lambda: posts(forge, issue)[count - 1 :], "an answer", 3 * PATIENCE)[0]


def pid(project, pattern):
    return project.sh(f"pgrep --oldest --full '{pattern}' || true")


GATEWAY, BRIDGE = "bin/[f]orgebot serve", "bin/[a]aau-server run"


def test_from_init_to_a_pull_request_and_on_in_a_new_container(project, forge):
    alice, bot = forge.alice, forge.bot
    repo = forge.create_repo(alice, bot, private=True)
    said = init(project, forge)
    assert "1. Start it, if it is not up: docker compose up -d" in said
    assert "docker compose exec forgebot forgebot login claude" in said
    assert not SERVER_ADVICE.search(
        said + project.compose("run", "--rm", "forgebot", "cat", CONFIG)
    )
    project.up()

    host_config = project.engine.inspect(CONTAINER)["HostConfig"]
    assert not host_config["Privileged"]
    assert host_config["PortBindings"] == {
        "8080/tcp": [{"HostIp": "127.0.0.1", "HostPort": "8080"}]
    }
    assert httpx.get("http://127.0.0.1:8080/readyz").is_success
    # As a forge on its network would reach it, and as nothing there may reach the other port.
    knock = ["run", "--rm", "forgebot", "curl", "-sS"]
    assert "200 OK" in project.compose(*knock, "--include", "http://forgebot:8080/healthz")
    assert "Failed to connect" in project.attempt(*knock, "http://forgebot:8081").stderr

    unsigned = project.attempt("exec", "forgebot", "forgebot", "doctor").stdout
    assert "Run `docker compose exec forgebot forgebot login claude`" in unsigned
    assert not SERVER_ADVICE.search(unsigned)

    with ScriptedModel(host=HOST) as model:
        project.sh("cat > /etc/forgebot/anthropic.key", input=KEY)
        table = f"""
            [agents.claude]
            env.ANTHROPIC_API_KEY = {{ file = "anthropic.key" }}
            env.ANTHROPIC_BASE_URL = "{model.url}"
            env.FORGE_PORT = "{forge.gitea.port}"
        """
        project.sh(f"cat >> {CONFIG}", input=table)
        bridge = pid(project, BRIDGE)
        assert "is kept as it is" in project.forgebot("init")
        assert pid(project, BRIDGE) == bridge
        other = forge.create_repo(alice, bot)
        added = project.forgebot("hook", "add", other.name, input=alice.token)
        assert added.endswith("http://forgebot:8080/webhooks/home")
        # This forge is really on the host, so it needs the published port.
        published = "--url=http://127.0.0.1:8080"
        project.forgebot("hook", "add", repo.name, published, input=alice.token)
        doctor = project.forgebot("doctor", "--json", "--hook", repo.name, input=alice.token)
        checks = json.loads(doctor)["checks"]
        assert [check for check in checks if check["state"] != "ok"] == []
        assert {"separation", "seal"} <= {check["check"] for check in checks}

        model.add({"shell": LOOK_AROUND}, {"say": "I opened it."})
        issue = forge.open_issue(alice, repo, f"@{bot.login} add a greeting")
        assert answer(forge, issue).startswith("I opened it.")
        assert len(forge.pulls(repo)) == 1
        seen = model.turn_requests[-1].latest
        assert re.search(r"I am agent, first process bwrap, CapEff:\s0{16}", seen), seen
        assert '"made"\nno token\nno way out\nkey ' in seen
        assert KEY not in seen
        assert model.keys == {KEY}
        gateway = project.sh(f"grep -E '^(Uid|CapEff)' /proc/{pid(project, GATEWAY)}/status")
        assert gateway.split() == ["Uid:", *["2002"] * 4, "CapEff:", "0" * 16]

        model.add({"shell": "echo unpushed > draft; sleep 600"})
        forge.comment(alice, issue, f"@{bot.login} now take your time")
        until(lambda: project.sh("find /home/agent -name draft"), "the agent", 2 * PATIENCE)
        ref = f"{repo.name}#{issue.number}"
        with project.terminal("exec", "forgebot", "forgebot", "attach", "-r", ref) as terminal:
            terminal.expect("take your time")
        assert ref in project.forgebot("status")

        project.compose("stop")
        assert project.engine.inspect(CONTAINER)["State"]["ExitCode"] == 0
        assert re.search("Queued|Out of reach", posts(forge, issue, statuses=True)[-1])
        assert "Traceback" not in project.logs()
        project.compose("down")
        meanwhile = forge.open_issue(alice, repo, f"@{bot.login} /help")

        model.add({"shell": "cat draft"}, {"say": "Carried on.", "when": "unpushed"})
        project.up()
        assert answer(forge, issue, 2).startswith("Carried on.")
        assert "add a greeting" in model.turn_requests[-1].history
        assert "/retry" in answer(forge, meanwhile)
    assert len(posts(forge, issue)) == 2
    until(lambda: "Z" not in project.sh("ps -e -o state="), "zombies to be collected")

    # To another machine, which has only the backup.
    assert "would be lost" in project.attempt("run", "--rm", "forgebot", "backup", "/one").stderr
    project.forgebot("backup", "/backups/one")
    assert (project.folder / "backups/one/config/anthropic.key").read_text() == KEY
    restore = ["run", "--rm", "forgebot", "restore", "--replace", "--paused", "/backups/one"]
    assert "docker compose stop" in project.attempt(*restore).stderr
    project.compose("down", "--volumes")
    project.compose("run", "--rm", "forgebot", "cp", "-r", "/backups/one/config/.", "/etc/forgebot")
    assert "Threads: 2" in project.compose(*restore)
    assert "forgebot is installed" in project.compose("run", "--rm", "forgebot", "init")
    project.up()
    assert len(json.loads(project.forgebot("status", "--json"))["threads"]) == 2


def test_it_waits_for_init_and_outlives_its_services_and_a_broken_config(project, forge):
    project.compose("up", "-d")
    until(lambda: "Waiting for `docker compose run --rm forgebot init`" in project.logs())
    assert not project.is_healthy()
    assert "forgebot init` first" in project.attempt("run", "--rm", "forgebot", "status").stderr
    with project.terminal("run", "--rm", "forgebot", "init") as terminal:
        for question, typed in (
            ("address: ", forge.inner_url),
            ("token: ", forge.bot.token),
            (r"names\): ", forge.alice.login),
            (r"/\*\]: ", ""),
        ):
            terminal.expect(question)
            terminal.sendline(typed)
        terminal.expect("forgebot is installed")
        terminal.expect(pexpect.EOF)
    until(project.is_healthy, "a healthy container")

    findings = project.attempt("run", "--rm", "forgebot", "doctor").stdout
    assert "and doctor with `exec`" in findings
    assert re.findall(r"agent (\w+): .*\d+\.\d+\.\d+", findings) == ["codex", "claude", "pi"]

    for service in (GATEWAY, BRIDGE):
        project.sh(f"kill -9 {(killed := pid(project, service))}")
        until(lambda s=service, k=killed: pid(project, s) not in ("", k), "a new process")
        until(project.is_healthy, "a healthy container")

    table = '[agents.codex]\nlogin = ["sh", "-c", "echo Code?; read c; echo $c $USER >> signed"]'
    project.sh(f"cat >> {CONFIG}", input=table)
    for way, code in ((["run", "--rm", "forgebot"], "1"), (["exec", "forgebot", "forgebot"], "2")):
        with project.terminal(*way, "login", "codex") as terminal:
            terminal.expect_exact("Code?")
            terminal.sendline(code)
            terminal.expect(pexpect.EOF)
            assert terminal.wait() == 0, terminal.before
    assert project.sh("cat /home/agent/signed") == "1 agent\n2 agent"

    project.sh(f"cp {CONFIG} /root/good && echo nonsense >> {CONFIG}")
    assert "not valid TOML" in project.attempt("exec", "forgebot", "forgebot", "init").stderr
    assert project.is_healthy()
    project.compose("restart")
    until(lambda: "not valid TOML" in project.logs())
    assert not project.is_healthy()
    project.sh(f"cat /root/good > {CONFIG}")
    project.forgebot("init")
    assert project.is_healthy()
    assert "Traceback" not in project.logs()
    assert project.engine.inspect(CONTAINER)["RestartCount"] == 0


def test_init_trusts_a_mounted_authority_and_explains_localhost(project):
    key, certificate = project.folder / "key", project.folder / "authority.crt"
    output(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=forgejo"),
        *("-addext", "subjectAltName=DNS:forgejo", "-keyout", key, "-out", certificate),
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    class Refusing(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    def said(url):
        answers = ["--url", url, "--kind=gitea", "--user=a", "--repo=a/b", "--token-file=-"]
        return project.attempt("run", "--rm", "forgebot", "init", *answers, input="word").stdout

    with ThreadingHTTPServer((HOST, 0), Refusing) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert "CERTIFICATE_VERIFY_FAILED" in said(url := f"forgejo:{server.server_port}")
            project.override(example("ca-certificates"))
            assert "401" in said(url)
        finally:
            server.shutdown()
    assert "localhost is the container itself" in said("http://localhost:3000")


def test_the_image_has_no_settings_of_the_machine_that_built_it(engine):
    lent = "/etc/pip.conf /root/.npmrc /run/authorities.crt /etc/apt/apt.conf.d/99machine"
    look = ["run", "--rm", "--network=none", "--entrypoint=sh", IMAGE, "-c"]
    assert engine.podman(*look, f"cat {lent} 2>/dev/null; true") == ""
