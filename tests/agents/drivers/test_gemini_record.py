"""Looking after Gemini CLI's record of a conversation."""

from forgebot_agents.drivers.acp.gemini_record import ChatRecord

HEADER, ASKED = '{"sessionId":"a"}\n', '{"id":"1","type":"user"}\n'
TAKEOVER = '{"id":"2","type":"user"}\n{"id":"3","type":"gemini"}\n'


def test_stray_files_go_and_a_takeovers_messages_stay(tmp_path):
    def file(stamp, text):
        (path := chats / f"session-2026-01-01T{stamp}-abcdef12.jsonl").write_text(text)
        return path

    (chats := tmp_path / "tmp/project/chats").mkdir(parents=True)
    real, whole = file("09-31", HEADER + ASKED), file("09-34", HEADER + TAKEOVER)
    file("09-31-1", TAKEOVER + '{"$set":{"messages":[]}}\n{"id":"4","ty')
    file("09-31-2", HEADER)
    file("09-32", HEADER)
    ChatRecord(tmp_path, "abcdef12-34").remove_stray_files()
    assert set(chats.iterdir()) == {real, whole}
    assert real.read_text() == HEADER + ASKED + TAKEOVER
