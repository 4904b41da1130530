"""Reading why a reply ended from Gemini CLI's recording, and when it may record."""

import json

import pytest

from forgebot_agents.drivers.acp.gemini_replies import ReplyLog, may_record

KEY = {"GEMINI_API_KEY": "dummy"}


def reply(reason):
    chunks = [{"candidates": [{}]}, {"candidates": [{"finishReason": reason}]}, {}]
    return json.dumps({"method": "generateContentStream", "response": chunks})


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ([reply("MAX_TOKENS"), reply("STOP")], ""),
        ([reply("STOP"), reply("SAFETY")], "it was blocked (SAFETY)"),
        (
            [reply("MAX_TOKENS"), '{"method": "generateContent"}'],
            "it was cut off at the output limit",
        ),
        (["[]", '{"method'], ""),
    ],
)
def test_only_the_turns_last_reply_counts(tmp_path, lines, fault):
    log = ReplyLog(tmp_path)
    log.path.write_text("\n".join(lines) + "\n")
    assert (log.take_fault(), log.take_fault()) == (fault, "")


def test_nothing_is_recorded_where_a_google_sign_in_may_be_in_use(tmp_path):
    assert may_record(KEY, tmp_path)
    assert not may_record({}, tmp_path)
    for kind, records in [("oauth-personal", False), ("gemini-api-key", True)]:
        settings = {"security": {"auth": {"selectedType": kind}}}
        (tmp_path / "settings.json").write_text(json.dumps(settings))
        assert may_record(KEY, tmp_path) == records
    (tmp_path / "oauth_creds.json").touch()
    assert not may_record(KEY, tmp_path)
