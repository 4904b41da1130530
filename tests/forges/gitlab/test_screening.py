"""Openings and closes that concern no thread and no plugin are not read, which costs requests."""

import json

from forgebot.config.settings import Settings
from forgebot.forges.model import Webhook
from forgebot.gateway import Gateway
from forgebot.intake import screening
from forgebot.plugin import Plugin
from forgebot.runs import inbox


class WantsOpenings(Plugin):
    async def event_types(self, forge, repo):
        return {"pull_request.opened"}


async def test_only_a_change_that_may_matter_is_read(scene, tmp_path):
    table = {"kind": "gitlab", "url": scene.site.url, "token": scene.forge.token}
    table |= {"allowed_users": ["alice"], "allowed_repos": [scene.repo.name]}
    settings = {"server": {"data_dir": tmp_path / "data"}, "forges": {"home": table}}
    gateway = Gateway(Settings.model_validate(settings))
    await gateway.open()
    assert not await gateway.gates["home"].repo_refusal(scene.repo)

    async def is_read(action, kind="Issue", login="stranger", text="", **more):
        thread = {"iid": 1, "state": "opened", "action": action, "description": text}
        hook = {"user": {"id": 99, "username": login}, "project": {"id": int(scene.repo.id)}}
        payload = json.dumps(hook | {"object_attributes": thread, **more}).encode()
        glance = gateway.forges["home"].glance(Webhook(f"{kind} Hook", payload))
        return await screening.is_worth_reading(gateway, "home", glance)

    try:
        for action in ("open", "close", "reopen"):
            assert not await is_read(action)
            assert not await is_read(action, "Merge Request")
        assert await is_read("open", login="alice")
        assert await is_read("open", text="@bot help")
        assert await is_read("close", changes={"description": {"previous": "old"}})
        assert await is_read("merge", "Merge Request")

        gateway.plugins.append(WantsOpenings())
        assert await is_read("open", "Merge Request")
        assert not await is_read("open")

        scene.listen()
        scene.issue("a body")
        subject = (await scene.hear("a body")).subject
        await gateway.db.write(lambda tx: inbox.open_thread(tx, "home", scene.repo, subject))
        assert await is_read("close")
    finally:
        await gateway.close()
