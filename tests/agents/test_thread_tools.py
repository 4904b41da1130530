"""The MCP tools of a read-only run. Real agents call them in tests/e2e/test_read_only_runs.py."""

import base64
import json

import pytest

from forgebot_agents.tool import mcp, thread
from forgebot_agents.tool.client import Response
from tests.agents.runner.rig import git


def send(method, allowed=(), **params):
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return json.loads(mcp.answer(thread.offered(list(allowed)), line.encode()))


def call(name, **arguments):
    result = send("tools/call", name=name, arguments=arguments)["result"]
    return "error: " * result.get("isError", False) + result["content"][0]["text"]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "outside").write_text("PRIVATE\n")
    (folder := tmp_path / "checkout").mkdir()
    git(folder, "init", "--initial-branch=main")
    for branch, name, text in (("main", "a.txt", "één\n"), ("topic", "long.txt", "x" * 40_000)):
        git(folder, "checkout", "-B", branch)
        (folder / name).write_text(text)
        git(folder, "add", ".")
        git(folder, "commit", "-m", f"Add {name}")
    monkeypatch.chdir(folder)
    return folder


def test_history_and_files_can_be_read(checkout):
    assert call("git_log").count("Alice") == 2
    assert "Add long.txt" not in call("git_log", search="A.TXT", since="1 day ago", path=None)
    assert "+één" in call("git_show", revision="main")
    assert "b/long.txt" in call("git_diff", base="main")
    assert call("git_diff", base="topic", head="main") == "(Nothing.)"
    assert call("git_files", revision="") == "a.txt\nlong.txt\n"
    assert call("git_read", path="a.txt") == call("git_read", path=f"{checkout}/a.txt") == "één\n"
    assert call("git_grep", pattern="-?één") == "HEAD:a.txt:1:één\n"
    assert call("git_grep", pattern="absent") == "(Nothing.)"
    assert call("git_read", path="long.txt").endswith("Call again with offset=30000.]")
    assert call("git_read", path="long.txt", offset=30_000) == "x" * 10_000


def test_bad_arguments_get_a_reason_and_reach_nothing_outside(checkout):
    outside = str(checkout.with_name("outside"))
    for name, arguments, reason in (
        ("git_log", {"revision": f"--output={outside}"}, "not a revision"),
        ("git_diff", {"base": outside, "head": "a.txt"}, "bad revision"),
        ("git_read", {"path": outside}, "outside repository"),
        ("git_grep", {"pattern": ".", "path": outside}, "outside repository"),
        ("git_show", {"revision": "a\0b"}, "null byte"),
        ("git_log", {"limit": "many"}, "integer"),
        ("git_log", {"options": "-p"}, "these keys: revision"),
        ("git_read", {}, "`path` is required"),
    ):
        said = call(name, **arguments)
        assert said.startswith("error: ")
        assert reason in said
    assert checkout.with_name("outside").read_text() == "PRIVATE\n"


def test_only_the_allowed_writing_tools_are_offered():
    tools = send("tools/list", allowed=["label"])["result"]["tools"]
    assert [tool["name"] for tool in tools if not tool["annotations"]["readOnlyHint"]] == ["label"]
    assert "no tool called 'reply'" in send("tools/call", name="reply")["error"]["message"]


def test_other_messages_are_refused_or_ignored():
    assert send("resources/list")["error"]["code"] == mcp.METHOD_NOT_FOUND
    assert json.loads(mcp.answer({}, b"{"))["error"]["code"] == mcp.PARSE_ERROR
    assert mcp.answer({}, b'{"method": "notifications/initialized"}') == b""


def test_attachments_are_shown_as_text_or_images(monkeypatch):
    files = {"log.txt": b"\xef\xbb\xbfIt broke", "shot.png": b"\x89PNG\0", "core": b"\0"}
    items = [{"name": name, "url": f"/{name}", "query": name} for name in files]
    view = json.dumps({"text": "# Issue", "attachments": items}).encode()
    monkeypatch.setattr(
        thread, "call_api", lambda path, query=None: Response({}, files.get(query, view))
    )
    assert "- /shot.png" in call("view")
    assert call("attachment", url="/log.txt") == "It broke"
    assert call("attachment", url="/core").startswith("error: Only text, and images")
    assert call("attachment", url="/other").startswith("error: This thread has no such")
    shown = send("tools/call", name="attachment", arguments={"url": "/shot.png"})
    [image] = shown["result"]["content"]
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", files["shot.png"])
