"""Everything that runs as the agent account: the runner, its drivers and `forgebot-agent`."""

__all__: list[str] = []
