"""The behaviour that ACP leaves to each agent."""

from collections.abc import Awaitable, Callable
from pkgutil import resolve_name

from forgebot_agents.drivers import usage
from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.fields import Fields, Json
from forgebot_agents.drivers.process import fill_command
from forgebot_agents.drivers.reporter import Reporter
from forgebot_agents.wire import Usage

Call = Callable[[str, Json], Awaitable[Fields]]

KNOWN = {"opencode": "opencode:OpenCode", "gemini": "gemini:Gemini"}


class Dialect:
    """Defaults for an agent that does only what ACP says. A known agent overrides its quirks."""

    saves_unanswered_prompts = True
    """Whether a conversation can be resumed before the model has replied in it."""
    forgets_cancelled_turns = False
    """Whether a cancel during a model request takes the whole turn out of the conversation."""
    max_tokens_is_overflow = False
    """Whether the stop reason `max_tokens` is about the context, rather than one reply."""

    def __init__(self, setting: Setting, reporter: Reporter) -> None:
        self.setting = setting
        self.reporter = reporter
        self._cost = usage.RunningTotal(None if setting.conversation else 0)
        self._reports_cost = False
        self.model = setting.profile.model or ""

    def arguments(self) -> list[str]:
        if name := self.setting.profile.dialect:
            raise ValueError(f"the dialect {name!r} is unknown; there are: {', '.join(KNOWN)}")
        return []

    def environment(self) -> dict[str, str]:
        return self.setting.env

    def interactive(self) -> list[str] | None:
        return fill_command(self.setting.profile.interactive, self.setting) or None

    async def prepare(self, call: Call, session: str, opened: Fields) -> None:
        """Set up a session that has just been made or loaded."""
        options, profile = opened["configOptions"], self.setting.profile
        selector = next((one for one in options if one["category"].text == "model"), Fields())
        usual = selector["currentValue"].text or opened["models"]["currentModelId"].text
        self.model = self.model or usual
        if profile.model:
            if selector:
                choice = {"configId": selector["id"].text, "value": profile.model}
                chosen = await call("session/set_config_option", {"sessionId": session, **choice})
                options = chosen["configOptions"] or options  # The levels depend on the model.
            else:
                await call("session/set_model", {"sessionId": session, "modelId": profile.model})
        if profile.effort:
            await self._set_effort(call, session, options, profile.effort)

    async def _set_effort(self, call: Call, session: str, options: Fields, effort: str) -> None:
        """Choose a level of effort. A model that lacks it works at its usual one, with a notice."""
        for option in options:
            levels = [level["value"].text for level in option["options"]]
            if option["category"].text == "thought_level" and effort in levels:
                choice = {"sessionId": session, "configId": option["id"].text, "value": effort}
                await call("session/set_config_option", choice)
                return
        self.reporter.show("notice", f"This model has no effort {effort!r}, so that is not set.")

    def intercept(self, update: Fields) -> bool:
        """Look at an update, and say whether it is to be kept from the transcript."""
        cost = update["cost"]
        if update["sessionUpdate"].text == "usage_update" and cost["currency"].text == "USD":
            self._reports_cost = True
            self.reporter.spend(Usage(cost_usd=self._cost.growth(cost["amount"].number)))
        return False

    async def watch(self) -> None:
        """Watch the agent in other ways during a turn. This is cancelled at the turn's end."""

    async def report_usage(self, replies: list[Fields]) -> None:
        """Report what the turn spent, however it ended."""
        self.reporter.spend(self.usage_in(replies))

    def usage_in(self, replies: list[Fields]) -> Usage:
        """Sum the usage in the replies to a turn's prompts."""
        figures = [reply["usage"] for reply in replies]
        return usage.from_figures(
            usage.total(figures, ["inputTokens"]),
            usage.total(figures, ["outputTokens", "thoughtTokens"]),
            model="" if self._reports_cost else self.model,
            cached=usage.total(figures, ["cachedReadTokens"]),
            cache_written=usage.total(figures, ["cachedWriteTokens"]),
        )

    async def missed_a_steer(self) -> bool:
        """Return whether the turn that just ended left a message in the conversation unanswered."""
        return False

    async def incomplete(self) -> str:
        """Return why the last reply is incomplete although the turn ended well, if it is."""
        return ""

    def receive_stray(self, line: str) -> None:
        """Handle a line of output that is not JSON."""

    def http_status(self, code: float | None) -> float | None:
        """Return the provider's HTTP status, where an error's code is one."""
        return None

    async def close(self) -> None:
        """Release what the dialect holds, after the agent has exited."""


def choose(setting: Setting, reporter: Reporter) -> Dialect:
    """Create the dialect that the profile names, or the plain one."""
    name = KNOWN.get(setting.profile.dialect or "")
    dialect: type[Dialect] = resolve_name(f"{__package__}.{name}") if name else Dialect
    return dialect(setting, reporter)
