"""The features that stand on top of runs. An earlier one hears a message first."""

from forgebot.delivery.layer import Deliveries
from forgebot.gateway import Gateway
from forgebot.notify.layer import Notifications
from forgebot.questions.follow_ups import FollowUps
from forgebot.questions.layer import Questions
from forgebot.rooms.layer import Rooms
from forgebot.rules.layer import Rules
from forgebot.rules.reloading import Reloading
from forgebot.runs.layer import Layer


def assemble(gateway: Gateway) -> list[Layer]:
    return [
        Deliveries(gateway),
        Questions(gateway),
        FollowUps(gateway),
        Notifications(gateway),
        Rules(gateway),
        Rooms(gateway),
        *([Reloading(gateway, path)] if (path := gateway.settings.path) else []),
    ]
