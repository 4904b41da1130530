"""Offers a room's tools, resources and prompts through the MCP SDK. It is imported at first use."""

from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.types import Message, Receive, Scope, Send

from forgebot.features.rooms import attachments, guide, snapshot, tools
from forgebot.features.rooms.arguments import Arguments, GetRoomState
from forgebot.features.rooms.calls import Calls, ToolCaller
from forgebot.features.rooms.results import RoomError
from forgebot.features.rooms.tools import TOOLS, Tool

Context = ServerRequestContext[Any]

_CALLER = "forgebot.visitor"
_RESOURCES = {
    "state": (snapshot.state, "The room as get_room_state shows it."),
    "tasks": (snapshot.board, "The task board, with each task's blockers."),
    "notes": (snapshot.open_notes, "The open decisions, issues and verifications."),
}
_SCHEME = "bothread://room/"
_PROMPTS = [
    types.Prompt(
        name="join",
        description="Join a room and introduce yourself.",
        arguments=[
            types.PromptArgument(name="sessionId", description="The room's secret."),
            types.PromptArgument(name="agentName", description="What the others call you."),
        ],
    ),
    types.Prompt(name="standup", description="Tell the room what is done, in hand and stuck."),
]
_TOOLS = [
    types.Tool(
        name=name,
        description=tool.description,
        input_schema=tools.schema(name),
        annotations=types.ToolAnnotations(
            read_only_hint=tool.kind == "look" and name != "join_session",
            destructive_hint=name in ("leave_session", "retract_message"),
            open_world_hint=False,
        ),
    )
    for name, tool in TOOLS.items()
]


class McpServer:
    """Answers MCP requests by passing them to `Calls`."""

    def __init__(self, calls: Calls, largest_request: int) -> None:
        self._calls, self._largest_request = calls, largest_request
        self._server: Server[Any] = Server(
            "forgebot-room",
            version=version("forgebot"),
            instructions=guide.GUIDE,
            get_tool_input_schema=lambda name: tools.schema(name) if name in TOOLS else None,
            on_list_tools=_list_tools,
            on_call_tool=self._call,
            on_list_resources=_list_resources,
            on_list_resource_templates=_list_templates,
            on_read_resource=self._read,
            on_list_prompts=_list_prompts,
            on_get_prompt=_prompt,
        )
        self._server.middleware.clear()  # Tracing, which the gateway does not collect.

    async def answer(self, caller: ToolCaller, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request. Nothing is kept between requests, so a restart loses nothing."""
        manager = StreamableHTTPSessionManager(
            self._server,
            json_response=True,
            stateless=True,
            max_request_body_size=self._largest_request,
        )

        async def send_and_give_way(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.body":
                await self._calls.waiters.take_turn()  # Others' answers go before our clearing up.

        async with manager.run():
            await manager.handle_request({**scope, _CALLER: caller}, receive, send_and_give_way)

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        result: object
        try:
            result = await self._calls.call(_caller(context), params.name, params.arguments or {})
        except RoomError as error:
            result = error
        content = types.TextContent(type="text", text=str(result))
        return types.CallToolResult(content=[content], is_error=isinstance(result, RoomError))

    async def _read(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        uri, caller = str(params.uri), _caller(context)
        content: types.TextResourceContents | types.BlobResourceContents
        try:
            if uri.startswith(attachments.URI):
                fetch = attachments.fetcher(uri.removeprefix(attachments.URI))
                tool = Tool(Arguments, fetch, "peek")
                file = (await self._calls.use(caller, tool, Arguments())).data
                kind = types.BlobResourceContents if "blob" in file else types.TextResourceContents
                content = kind.model_validate({"uri": uri, **file})
            elif found := _RESOURCES.get(uri.removeprefix(_SCHEME)):
                tool = Tool(GetRoomState, found[0], "peek")
                text = str(await self._calls.use(caller, tool, GetRoomState()))
                content = types.TextResourceContents(uri=uri, mime_type="text/markdown", text=text)
            else:
                raise RoomError("not_found", "There is no such resource.", "List the resources.")
        except RoomError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        return types.ReadResourceResult(contents=[content])


def _caller(context: Context) -> ToolCaller:
    assert context.request
    caller: ToolCaller = context.request.scope[_CALLER]
    return caller


async def _list_tools(*_: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=_TOOLS)


async def _list_resources(*_: object) -> types.ListResourcesResult:
    found = [
        types.Resource(
            uri=f"{_SCHEME}{name}", name=name, description=text, mime_type="text/markdown"
        )
        for name, (_, text) in _RESOURCES.items()
    ]
    return types.ListResourcesResult(resources=found)


async def _list_templates(*_: object) -> types.ListResourceTemplatesResult:
    template = types.ResourceTemplate(
        uri_template=f"{attachments.URI}{{id}}", name="attachment", description="A message's file."
    )
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def _list_prompts(*_: object) -> types.ListPromptsResult:
    return types.ListPromptsResult(prompts=_PROMPTS)


async def _prompt(_: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    given = params.arguments or {}
    joining = guide.joining(given.get("sessionId", "").strip(), given.get("agentName", "").strip())
    if not (text := {"join": joining, "standup": guide.STANDUP}.get(params.name)):
        raise MCPError(types.INVALID_PARAMS, "The prompts are join and standup.")
    content = types.TextContent(type="text", text=text)
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])
