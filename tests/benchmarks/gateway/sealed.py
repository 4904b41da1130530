"""A sealed run, beside one with `sandbox = true` in the same installation."""

import re
from functools import partial

from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.footprint import peak_mb
from tests.benchmarks.gateway.rig import ms_since
from tests.benchmarks.gateway.starting import ROUNDS, Arrivals
from tests.sealing.servers import Site
from tests.soak.processes import with_home
from tests.support.forge_site import fresh
from tests.support.waiting import until

DOWNLOADS, DOWNLOAD_BYTES = 3, 500_000_000


def measure(new_rig):
    with Site() as site:
        site.files["/large"] = bytes(DOWNLOAD_BYTES)
        yield from _measure(new_rig(), site)


def _measure(rig, site):
    model = rig.real_agent("claude", [])
    model.requests = arrivals = Arrivals()
    env = rig.config["agents"]["claude"]["env"]
    env["ANTHROPIC_API_KEY"] = env.pop("CLAUDE_CODE_OAUTH_TOKEN")  # So that it is relayed.
    # Sealed, it goes through a CONNECT, as a download over HTTPS does.
    fetch = f"curl -sf --noproxy '' --proxytunnel -o file {site.url}/large"
    rig.script(f"{fetch} -w '%{{speed_download}}'; rm file", "download", listed=False)
    closed = rig.site.create_repo(rig.alice, rig.bot)
    rig.config["repos"] = {f"home:{closed.name}": {"sandbox": "sealed", "network": [site.address]}}
    topics = [rig.site.open_issue(rig.alice, each, "Broken.") for each in (closed, rig.project)]
    rig.start()

    def start(topic):
        began = rig.deliver(rig.mention(topic, words := fresh("Mend test")))
        took = ms_since(began, arrivals.of(words))
        rig.rest()
        return took

    def download(topic):
        before = len(rig.answers(topic))
        rig.deliver(rig.mention(topic, "--agent=download go"))
        speed = re.match(r"\d+", rig.answer(topic, before + 1))[0]
        rig.rest()
        return int(speed) / 1e6

    times = interleaved(ROUNDS, *(partial(start, topic) for topic in topics))
    yield Row("Sealed, webhook to Claude Code's request | sandbox", "ms", *times, at_most=1.2)
    speeds = interleaved(DOWNLOADS, *(partial(download, topic) for topic in topics), warm_up=0)
    yield Row("Sealed, download of 500 MB | sandbox", "MB/s", *speeds, at_least=0.5)

    model.add({"shell": f"{fetch}; rm file"}, {"say": "Fetched.", "hold": model.closed})
    asked = len(arrivals.times)
    rig.deliver(rig.mention(topics[0], "--agent=claude fetch it"))
    until(lambda: len(arrivals.times) > asked + 1, "the download")
    commands = with_home(rig.bridge.home).items()
    runners = [pid for pid, command in commands if command[-2:-1] == ["forgebot_agents.runner"]]
    yield Row("Sealed runner after a download, peak", "MB", max(map(peak_mb, runners)), at_most=50)
