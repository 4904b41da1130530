"""The driver for an agent that has only a terminal interface."""

from forgebot_agents.drivers.terminal.driver import TerminalDriver

__all__ = ["TerminalDriver"]
