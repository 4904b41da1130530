"""Everything that runs as the agent account."""

__all__: list[str] = []
