"""Signed mentions a second, beside Debian's `webhook`."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.rig import HEADERS, HOOK, signature
from tests.support.forge_site import WEBHOOK_SECRET
from tests.support.gitea import free_port
from tests.support.waiting import until

BODY_BYTES, CONNECTIONS, SECONDS, ROUNDS = 10_000, 32, 3, 3
DIFFERENT_MENTIONS = 50_000
PLACEHOLDER = 987_654_321
# Each request is another comment, so that none is dropped as a repeat.
SCRIPT = """
local signatures, sent = {}, 0
for line in io.lines("signatures") do signatures[#signatures + 1] = line end
local before, after = io.open("before"):read("*a"), io.open("after"):read("*a")
function request()
  sent = sent % #signatures + 1
  wrk.headers["X-Gitea-Signature"] = signatures[sent]
  return wrk.format("POST", nil, nil, before .. (100000000 + sent) .. after)
end
"""


def measure(new_rig):
    rig = new_rig()
    rig.script("await never")
    _write_requests(rig)
    rig.bridge.start()

    def gateway():
        rig.start_gateway()
        rig.deliver(rig.mention(rig.issue(), "/help"))
        rig.rest()
        answered, rate = _load(rig.folder, rig.url + HOOK)
        # The kill also keeps its backlog from slowing the peer.
        rig.stop_gateway(kill=True)
        kept = rig.count("deliveries") + rig.count("messages") + rig.count("ignored")
        assert kept > answered, f"{answered} were answered, but only {kept} outlived a kill"
        shutil.rmtree(rig.private / "data")
        return rate

    with _webhook(rig.folder) as url:
        rates = interleaved(ROUNDS, gateway, lambda: _load(rig.folder, url)[1], warm_up=0)
    yield Row("10 kB mentions stored | webhook", "a second", *rates, at_least=1.5)


def _write_requests(rig):
    payload = rig.mention(rig.issue())
    payload["comment"]["id"] = PLACEHOLDER
    missing = BODY_BYTES - len(json.dumps(payload, indent=2))
    payload["issue"]["body"] += ("It fails at the second step. " * missing)[:missing]
    before, after = json.dumps(payload, indent=2).encode().split(b"%d" % PLACEHOLDER)
    ids = range(100_000_001, 100_000_001 + DIFFERENT_MENTIONS)
    signatures = "\n".join(signature(b"%b%d%b" % (before, each, after)) for each in ids)
    (rig.folder / "before").write_bytes(before)
    (rig.folder / "after").write_bytes(after)
    (rig.folder / "signatures").write_text(signatures)
    (rig.folder / "load.lua").write_text(SCRIPT)


def _load(folder, url):
    """How many requests were answered, and how many a second."""
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "--timeout=10s", "-sload.lua"]
    command += [f"-H{name}: {value}" for name, value in HEADERS.items()]
    report = subprocess.check_output([*command, url], cwd=folder, text=True)
    assert not re.search("Non-2xx|Socket errors", report), report
    answered, rate = re.search(r"(\d+) requests in.*Requests/sec: *(\S+)", report, re.S).groups()
    return int(answered), float(rate)


@contextmanager
def _webhook(folder):
    signed = {"source": "header", "name": "X-Gitea-Signature"}
    rule = {"type": "payload-hmac-sha256", "secret": WEBHOOK_SECRET, "parameter": signed}
    hook = {
        "id": "home",
        "execute-command": "/bin/true",
        "include-command-output-in-response": True,
        "trigger-rule": {"match": rule},
        "trigger-rule-mismatch-http-response-code": 401,
    }
    (folder / "hooks.json").write_text(json.dumps([hook]))
    port = free_port()
    command = ["webhook", "-hooks", "hooks.json", "-ip", "127.0.0.1", "-port", str(port)]

    def is_up():
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False)

    with subprocess.Popen(command, cwd=folder) as process:
        try:
            until(is_up, "webhook to start")
            yield f"http://127.0.0.1:{port}/hooks/home"
        finally:
            process.kill()
