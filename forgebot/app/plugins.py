"""The features that stand on top of runs. An earlier one hears a message first."""

from forgebot.app.config_reload import Reloading
from forgebot.features.delivery.plugin import Deliveries
from forgebot.features.rooms.plugin import Rooms
from forgebot.features.rules.plugin import Rules
from forgebot.gateway import Gateway
from forgebot.plugin import Plugin
from forgebot.services.notify.plugin import Notifications
from forgebot.services.questions.follow_ups import FollowUps
from forgebot.services.questions.plugin import Questions


def assemble(gateway: Gateway) -> list[Plugin]:
    return [
        Deliveries(gateway),
        Questions(gateway),
        FollowUps(gateway),
        Notifications(gateway),
        Rules(gateway),
        Rooms(gateway),
        *([Reloading(gateway, path)] if (path := gateway.settings.path) else []),
    ]
