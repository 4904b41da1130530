import forgebot
import forgebot_agents
from forgebot_agents import drivers


def test_the_public_names_stay():
    assert forgebot.__all__ == ["ConfigError", "ForgebotError"]
    assert forgebot_agents.__all__ == []
    assert drivers.__all__ == ["Driver", "Listener", "Setting", "load"]
