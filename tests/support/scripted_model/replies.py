"""A step as a reply, and a reply as each API's stream of events."""

import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tests.support.scripted_model.reading import Json

TOKENS_IN, TOKENS_OUT = 100, 10
SHELL_TOOLS = ("Bash", "bash", "exec_command", "shell_command", "shell", "run_shell_command")
BACKGROUND = {"run_in_background": True, "is_background": True, "yield_time_ms": 250}
FINISHES = {
    "anthropic": {"cut": "max_tokens", "blocked": "refusal"},
    "responses": {"cut": "max_output_tokens", "blocked": "content_filter"},
    "chat": {"cut": "length", "blocked": "content_filter"},
    "gemini": {"cut": "MAX_TOKENS", "blocked": "SAFETY"},
}


@dataclass
class Reply:
    """What the model answers: text, or one tool call."""

    text: str = ""
    tool: str = ""
    namespace: str = ""
    arguments: Json = field(default_factory=dict)
    code: str = ""  # Replaces the arguments when the tool takes a program (Codex code mode).
    finish: str = ""  # "cut" or "blocked", for text that the model did not end by itself.
    tokens_in: int = TOKENS_IN
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:24])


def own_tool_calls(step: Json) -> dict[str, Json]:
    """The arguments of a subagent or checklist step, for each agent's tool of that kind."""
    if task := step.get("subagent"):
        call = {"description": "Scripted subagent", "prompt": task}
        return {
            "Agent": call,
            "task": call | {"subagent_type": "general"},
            "spawn_agent": {"message": task},
            "invoke_agent": {"agent_name": "generalist", "prompt": task},
        }
    if "checklist" not in step:
        return {}

    def items(key: str, *copies: str, **more: str) -> list[Json]:
        return [
            {**dict.fromkeys((key, *copies), text), "status": status, **more}
            for text, status in step["checklist"].items()
        ]

    return {
        "TodoWrite": {"todos": items("content", "activeForm")},
        "update_plan": {"plan": items("step")},
        "todowrite": {"todos": items("content", priority="medium")},
        "write_todos": {"todos": items("description")},
    }


def plan(step: Json, tools: list[Json]) -> Reply:
    """Turn a say, shell or tool step into a reply that fits the client's tools."""
    if "say" in step:
        return Reply(text=step["say"], finish=step.get("finish", ""))
    calls = own_tool_calls(step)
    for tool in tools:
        if arguments := calls.get(tool["name"]):
            arguments |= step.get("input", {})
            return Reply(tool=tool["name"], namespace=tool["namespace"], arguments=arguments)
    # An exact name goes first: "write" must not find "todowrite".
    for tool in sorted(tools, key=lambda tool: tool["name"] != step.get("tool")):
        name, namespace = tool["name"], tool["namespace"]
        if "tool" in step and name.endswith(step["tool"]):
            return Reply(tool=name, namespace=namespace, arguments=step.get("input", {}))
        if "shell" in step and name == "exec" and tool.get("type") == "custom":
            call = json.dumps({"cmd": step["shell"], "yield_time_ms": 30_000})
            code = f'// @exec: {{"yield_time_ms": 30000}}\ntext(await tools.exec_command({call}));'
            return Reply(tool=name, namespace=namespace, code=code)
        if "shell" in step and name in SHELL_TOOLS:
            schema = (
                tool.get("input_schema")
                or tool.get("parameters")
                or tool.get("parametersJsonSchema")
                or {}
            )
            fields, command = schema.get("properties", {}), step["shell"]
            key = "cmd" if "cmd" in fields else "command"
            arguments: Json = {
                key: ["sh", "-c", command]
                if fields.get(key, {}).get("type") == "array"
                else command
            }
            if "description" in fields:
                arguments["description"] = "Scripted step"
            if "yield_time_ms" in fields:
                arguments["yield_time_ms"] = 30_000
            if step.get("background"):
                arguments |= {key: value for key, value in BACKGROUND.items() if key in fields}
            return Reply(
                tool=name, namespace=namespace, arguments=arguments | step.get("input", {})
            )
    return Reply(text=f"Script error: the client offered no {step.get('tool', 'shell')} tool.")


def anthropic_events(reply: Reply, model: str) -> Iterator[Json]:
    usage = {"input_tokens": reply.tokens_in, "output_tokens": TOKENS_OUT}
    message = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": model}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": reply.text}
    if reply.tool:
        block = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    reason = FINISHES["anthropic"].get(reply.finish, "tool_use" if reply.tool else "end_turn")
    stop = {"stop_reason": reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def responses_events(reply: Reply, model: str) -> Iterator[Json]:
    response = {"id": f"resp_{reply.id}", "object": "response", "model": model}
    yield {"type": "response.created", "response": {**response, "status": "in_progress"}}
    item: Json
    if reply.tool:
        item = {
            "type": "function_call",
            "id": f"fc_{reply.id}",
            "call_id": f"call_{reply.id}",
            "name": reply.tool,
        }
        if reply.namespace:
            item["namespace"] = reply.namespace
        kind, key, delta = "function_call_arguments", "arguments", json.dumps(reply.arguments)
        if reply.code:
            item["type"], kind, key, delta = (
                "custom_tool_call",
                "custom_tool_call_input",
                "input",
                reply.code,
            )
        empty: Json = {key: ""}
        full: Json = {key: delta}
    else:
        item = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant"}
        kind, delta = "output_text", reply.text
        empty, full = (
            {"content": []},
            {"content": [{"type": "output_text", "text": delta, "annotations": []}]},
        )
    yield {"type": "response.output_item.added", "output_index": 0, "item": item | empty}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    yield {"type": f"response.{kind}.delta", **place, "delta": delta}
    item = item | full | {"status": "completed"}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    usage = {
        "input_tokens": reply.tokens_in,
        "output_tokens": TOKENS_OUT,
        "total_tokens": reply.tokens_in + TOKENS_OUT,
    }
    done = {**response, "status": "completed", "output": [item], "usage": usage}
    if reason := FINISHES["responses"].get(reply.finish):
        done |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    yield {"type": f"response.{done['status']}", "response": done}


def chat_events(reply: Reply, model: str) -> Iterator[Json]:
    chunk = {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": model,
    }
    delta: Json = {"role": "assistant", "content": reply.text}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        delta["tool_calls"] = [
            {"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}
        ]
    yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    usage = {
        "prompt_tokens": reply.tokens_in,
        "completion_tokens": TOKENS_OUT,
        "total_tokens": reply.tokens_in + TOKENS_OUT,
    }
    reason = FINISHES["chat"].get(reply.finish, "tool_calls" if reply.tool else "stop")
    last = {"index": 0, "delta": {}, "finish_reason": reason}
    yield {**chunk, "choices": [last], "usage": usage}


def gemini_events(reply: Reply, model: str) -> Iterator[Json]:
    part = (
        {"functionCall": {"name": reply.tool, "args": reply.arguments}}
        if reply.tool
        else {"text": reply.text}
    )
    reason = FINISHES["gemini"].get(reply.finish, "STOP")
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": reason}
    total = reply.tokens_in + TOKENS_OUT
    usage = {
        "promptTokenCount": reply.tokens_in,
        "candidatesTokenCount": TOKENS_OUT,
        "totalTokenCount": total,
    }
    yield {"candidates": [candidate], "usageMetadata": usage}


# path ending: API name, event stream
APIS: dict[str, tuple[str, Callable[[Reply, str], Iterator[Json]]]] = {
    "/messages": ("anthropic", anthropic_events),
    "/responses": ("responses", responses_events),
    "/chat/completions": ("chat", chat_events),
    ":streamGenerateContent": ("gemini", gemini_events),
    ":generateContent": ("gemini", gemini_events),
}
