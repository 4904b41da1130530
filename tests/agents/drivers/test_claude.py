import json
import stat

import pytest

from forgebot_agents.drivers import claude_first_run


def seed(home):
    claude_first_run.answer_first_run_dialogs({"HOME": str(home)}, home / "work")


def test_the_login_and_other_projects_are_kept(tmp_path):
    path = tmp_path / ".claude.json"
    path.write_text("\ufeff" + json.dumps({"oauthAccount": "me", "projects": {"/other": {"x": 1}}}))
    seed(tmp_path)
    assert json.loads(path.read_text()) == {
        "oauthAccount": "me",
        "hasCompletedOnboarding": True,
        "projects": {"/other": {"x": 1}, f"{tmp_path}/work": {"hasTrustDialogAccepted": True}},
    }
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    written = path.stat().st_ino
    seed(tmp_path)
    assert (path.stat().st_ino, list(tmp_path.iterdir())) == (written, [path])


@pytest.mark.parametrize("text", ['{"oauthAccount": "m', "[]", '{"projects": 3}'])
def test_a_damaged_file_is_left_alone(tmp_path, text):
    (path := tmp_path / ".claude.json").write_text(text)
    seed(tmp_path)
    assert (path.read_text(), list(tmp_path.iterdir())) == (text, [path])


def test_a_link_is_not_followed(tmp_path):
    (tmp_path / "hidden").write_text("{}")
    (path := tmp_path / ".claude.json").symlink_to("hidden")
    seed(tmp_path)
    assert (path.is_symlink(), path.read_text()) == (True, "{}")


def test_another_writers_lock_is_respected(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_first_run, "LOCK_SECONDS", 0.05)
    (lock := tmp_path / ".claude.json.lock").mkdir()
    seed(tmp_path)
    assert list(tmp_path.iterdir()) == [lock]
