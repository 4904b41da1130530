"""A scripted stand-in for a model API, for testing real coding-agent CLIs offline.

    with ScriptedModel([{"shell": "touch made"}, {"say": "Done."}]) as model:
        ...  # point an agent at model.url; model.add(step, ...) appends steps
        assert model.saw("the task")

It listens on 127.0.0.1, checks no API key, and speaks the streaming forms of Anthropic Messages,
OpenAI Responses, OpenAI chat completions and Gemini generateContent, also as Code Assist wraps it.

Each model request uses up the first step that is eligible:

    {"say": "text"}                  answer with text, which ends the agent's turn
    {"shell": "git status"}          call whichever shell tool the client offered
    {"tool": "ping", "input": {}}    call the offered tool whose name ends with "ping"
                                     ("input" on a shell step adds arguments to that call)
    {"subagent": "the task"}         start a subagent, whose requests use up steps too
    {"checklist": {"Test": "completed", "Fix": "in_progress"}}
                                     write the client's to-do list
    {"limit": {"kind": "usage"}}     fail; kind is usage, rate, quota, overload or auth,
                                     overflow, for a conversation too long for the model,
                                     or invalid, which is no limit.
                                     Optional: "message"; "reset_in" and "retry_after", in seconds
    {"sleep": 2}                     stall, then go on to the next eligible step

Any step may also carry:

    "background": True  with "shell": do not wait for the command, where the tool allows that
    "finish": "cut"     with "say": stop at the output limit, or "blocked" by a safety filter
    "sleep": 2          stall before answering
    "hold": event       stall until this `threading.Event` is set
    "when": "text"      eligible only if the text arrived after the model's last reply
                        (user messages and tool output both count); later steps may pass it
    "history": "text"   eligible only if the text is anywhere in the conversation
    "tokens_in": 9000   report that many input tokens
    "times": 3          uses before it is spent; 0 is forever. The default is 1, but 0 for
                        "limit", because clients retry

With no eligible step the answer is "Script finished.". Requests that offer no tools (titles,
summaries), token counts and model lists use up nothing. By default a reply reports 100 input and 10
output tokens. Each request is added to `requests` on arrival, without its headers. A WebSocket is
dropped, as some proxies do.
"""

from tests.support.scripted_model.replies import TOKENS_IN, TOKENS_OUT
from tests.support.scripted_model.server import Request, ScriptedModel

__all__ = ["TOKENS_IN", "TOKENS_OUT", "Request", "ScriptedModel"]
