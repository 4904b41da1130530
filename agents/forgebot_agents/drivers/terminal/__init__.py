"""An agent that has only a terminal interface, used as a person would use it."""

from forgebot_agents.drivers.terminal.driver import TerminalDriver

__all__ = ["TerminalDriver"]
