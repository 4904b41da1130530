"""Parsing a forge event's Markdown is slow, so it must not hold up the gateway."""

import threading

from forgebot.config.rules import Rule
from forgebot.features.rules import events
from forgebot.features.rules.plugin import Rules
from forgebot.forges.model import Account, Place, Repo, RepoEvent, Subject
from forgebot.gateway import Gateway
from tests.web import stage


async def test_text_is_parsed_in_a_thread_and_not_for_a_refused_user(tmp_path, monkeypatch):
    when = {"source": "home", "types": ["issue.opened"]}
    rule = Rule.model_validate({"name": "r", "when": when, "prompt": "Go.", "repo": "home:a/b"})
    gateway = Gateway(stage.settings(tmp_path).model_copy(update={"rules": [rule]}))
    repo = Repo(id="1", name="a/b", owner_id="1", default_branch="main", url="")
    parsed = {}

    def clean(text):
        parsed[text] = threading.current_thread()
        return text

    async def user_refusal(account):
        return None if account.login == "alice" else "not allowed"

    monkeypatch.setattr(events, "clean", clean)
    monkeypatch.setattr(gateway.gates["home"], "user_refusal", user_refusal)
    try:
        for name in ("eve", "alice"):
            actor, place = Account(name, name), Place(repo_id="1", kind="issue", number=1)
            subject = Subject(place=place, title=name, url="", author=actor, is_open=True)
            event = RepoEvent(
                key=name,
                type="issue.opened",
                repo=repo,
                subject=subject,
                actor=actor,
                at=1,
                text=name,
            )
            await Rules(gateway).on_forge_event("home", event, polled=False)
    finally:
        await gateway.close()
    assert list(parsed) == ["alice"]
    assert parsed["alice"] is not threading.current_thread()
