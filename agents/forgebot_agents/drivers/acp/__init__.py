"""Any agent that speaks the Agent Client Protocol."""

from forgebot_agents.drivers.acp.dialogue import AcpDriver

__all__ = ["AcpDriver"]
