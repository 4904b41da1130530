"""The driver for any agent that speaks the Agent Client Protocol (ACP)."""

from forgebot_agents.drivers.acp.client import AcpDriver

__all__ = ["AcpDriver"]
