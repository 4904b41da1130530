import forgebot
import forgebot_agents


def test_the_public_names_stay():
    assert forgebot.__all__ == ["ConfigError", "ForgebotError"]
    assert forgebot_agents.__all__ == []
