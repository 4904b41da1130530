"""`[channels.NAME]`: where notifications go."""

from typing import Annotated

from pydantic import Field

from forgebot.config.values import Credential, Table


class ChannelSettings(Table):
    url: Credential
    """Apprise's, which holds the service's token."""
    links: bool = True
    """Whoever reads the channel can then answer its questions."""
    link_hours: Annotated[float, Field(gt=0, le=2160)] = 72
