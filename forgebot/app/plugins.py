"""The list of the gateway's plugins."""

from forgebot.app.config_reload import Reloading
from forgebot.app.upkeep.resets import Resets
from forgebot.context.plugin import Context
from forgebot.features.budget.plugin import Budgets
from forgebot.features.conflicts.plugin import Conflicts
from forgebot.features.delivery.plugin import Deliveries
from forgebot.features.environments.plugin import Environments
from forgebot.features.network.plugin import Network
from forgebot.features.outcomes.plugin import Outcomes
from forgebot.features.pushes.plugin import Pushes
from forgebot.features.review.plugin import Reviews
from forgebot.features.rooms.plugin import Rooms
from forgebot.features.rules.plugin import Rules
from forgebot.features.triggers.plugin import Triggers
from forgebot.gateway import Gateway
from forgebot.plugin import Plugin
from forgebot.proxy.finished_work import FinishedWork
from forgebot.runs.review_requests import ReviewRequests
from forgebot.runs.story import RunWork
from forgebot.services.notify.plugin import Notifications
from forgebot.services.questions.follow_ups import FollowUps
from forgebot.services.questions.plugin import Questions


def assemble(gateway: Gateway) -> list[Plugin]:
    """Create every plugin. An earlier one gets the first chance to handle a message."""
    return [
        Context(gateway),
        FinishedWork(gateway),
        Deliveries(gateway),
        Questions(gateway),
        FollowUps(gateway),
        Network(gateway),
        Budgets(gateway),
        Environments(gateway),
        Reviews(gateway),
        Notifications(gateway),
        Rules(gateway),
        Triggers(gateway),
        Conflicts(gateway),
        Pushes(gateway),  # Before rooms, whose check uses an approval up.
        Rooms(gateway),
        ReviewRequests(gateway),
        RunWork(gateway),
        Outcomes(gateway),
        Resets(gateway),
        *([Reloading(gateway, path)] if (path := gateway.settings.path) else []),
    ]
