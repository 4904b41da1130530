"""A mention beside other people's comments, and beside repositories that hang."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.latency import watching_reactions
from tests.benchmarks.gateway.rig import HEADERS, HOOK, ms_since, signature
from tests.support.faulty_forge import FaultyForge
from tests.support.waiting import PATIENCE, until

FEW, MANY, CONNECTIONS, BURSTS = 200, 2000, 16, 5
HANGING, STARTS = 8, 9


def crowd(new_rig):
    """A stranger's comments on a pull request come over 16 connections, the mention half way."""
    rig = new_rig()
    rig.script("echo Done.")
    rig.site.commit(rig.project, "new.txt", "New.\n", new_branch="topic")
    pull = rig.site.open_pull(rig.alice, rig.project, "topic")
    chatter = rig.webhook_of(rig.site.comment(rig.site.create_user("stranger"), pull, "Nice."))
    others = []
    for number in range(MANY):
        chatter["comment"]["id"] = 1_000_000 + number
        others.append(_signed(chatter))

    def amid(count):
        def react():
            mention = _signed(rig.mention(rig.issue()))
            half = count // 2
            sent = _burst(rig, [*others[:half], mention, *others[half:count]], reactions)
            took = ms_since(sent[half], reactions.get(timeout=PATIENCE))
            rig.rest()
            return took

        return react

    with watching_reactions(rig.site.url) as (url, reactions):
        rig.forge["url"] = url
        rig.start()
        amid(FEW)()  # To warm up.
        times = interleaved(BURSTS, amid(MANY), amid(FEW), warm_up=0)
    yield Row("Reaction amid 2,000 comments | amid 200", "ms", *times, at_most=2)


def _signed(payload):
    body = json.dumps(payload, indent=2).encode()
    return body, HEADERS | {"X-Gitea-Signature": signature(body)}


def _burst(rig, webhooks, reactions):
    """Returns the time at which each was sent. What would come after the reaction is left out."""
    own, links = threading.local(), []

    def send(webhook):
        if not reactions.empty():
            return None
        if not hasattr(own, "link"):
            own.link = HTTPConnection(rig.url.removeprefix("http://"), timeout=PATIENCE)
            links.append(own.link)
        began = time.time()
        own.link.request("POST", HOOK, *webhook)
        with own.link.getresponse() as answer:
            assert (answer.status, answer.read()) == (202, b"Stored.")
        return began

    with ThreadPoolExecutor(CONNECTIONS) as senders:
        sent = list(senders.map(send, webhooks))
    for link in links:
        link.close()
    return sent


def hanging(new_rig):
    """Two installations alike, which poll. In one, eight repositories with work to do hang."""
    sick, well = new_rig(), new_rig()
    with FaultyForge(sick.site.url) as sick_forge, FaultyForge(well.site.url) as well_forge:
        _set_up(sick, sick_forge)
        _hang(sick, sick_forge)
        _set_up(well, well_forge)  # While the hangs grow old enough to be named.
        until(lambda: _slow_count(sick) == HANGING, "the problems to name all eight", 30, 1)
        times = interleaved(STARTS, _starter(sick), _starter(well))
        for rig in (sick, well):
            rig.stop_gateway(kill=True)
    yield Row("Webhook to agent, 8 repositories hang | none does", "ms", *times, at_most=1.3)


def _set_up(rig, forge):
    rig.forge |= {"url": forge.url, "poll_seconds": 5}
    rig.script('echo ready >"$SHARED/started"')
    rig.others = [rig.site.create_repo(rig.alice, rig.bot) for _ in range(HANGING)]
    rig.started = rig.pipe("started")
    rig.start()


def _hang(rig, forge):
    """Each has a mention that cannot be launched, and one that cannot even be read."""
    payloads = []
    for project in rig.others:
        forge.fail("", f"/repositories/{project.id}$|/{project.name}", None, delay=3600)
        topic = rig.site.open_issue(rig.alice, project, "It does not work.")
        payloads += [rig.mention(topic), on_pull := rig.mention(topic)]
        on_pull["issue"] |= {"number": topic.number + 1, "pull_request": {}}
    for payload in payloads:
        rig.deliver(payload)


def _slow_count(rig):
    return sum(each["subject"].endswith("is slow") for each in rig.state()["problems"])


def _starter(rig):
    def start():
        began = rig.deliver(rig.mention(topic := rig.issue()))
        took = ms_since(began, rig.started.wait("ready"))
        rig.status(topic, "Done")
        return took

    return start
