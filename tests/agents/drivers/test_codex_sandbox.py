"""Under Ubuntu's AppArmor profile, Codex's bubblewrap cannot start inside forgebot's."""

from types import SimpleNamespace

import pytest

from forgebot_agents.drivers import codex


@pytest.mark.parametrize(
    ("shell", "mode"), [("open", "danger-full-access"), ("agent_sandbox", "read-only")]
)
def test_a_read_only_run_uses_codexs_sandbox_only_outside_ours(shell, mode):
    assert codex.sandbox(SimpleNamespace(read_only=True, shell=shell)) == mode
