"""List the caller's tools, call one, and wait a bounded time for it."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.session import ServerSession

from sayso.kernel.lifecycle import AWAITED
from sayso.server.mcp import results, tasks
from sayso.server.mcp.caller import Caller
from sayso.server.mcp.results import STATUS
from sayso.server.mcp.tasks import Followed
from sayso.values.documents import Document
from sayso.values.errors import SaysoError
from sayso.wire import answers, plan_tool, replies, routes

Context = ServerRequestContext[Any]

_FIRST_SECONDS = 0.5  # a call that ends by then gets no task, and no report of progress
_REPORT_SECONDS = 5.0

_STATUS_TOOL = types.Tool(
    name=STATUS,
    description="Hear how an earlier call went on, by its id. It waits a while for the end."
    " It only reads: it cannot approve, hurry or repeat anything.",
    input_schema={
        "type": "object",
        "properties": {
            "id": {
                "type": "string",
                "description": "It starts with op_, or for a plan with plan_.",
            },
            "wait": {
                "type": "number",
                "minimum": 0,
                "description": "Wait this many seconds at most. 0 answers at once.",
            },
        },
        "required": ["id"],
        "additionalProperties": False,
    },
    annotations=types.ToolAnnotations(read_only_hint=True),
)


@dataclass(frozen=True, slots=True)
class Tools:
    caller: Caller
    arguments: Document  # of this request, exactly as they were written
    wait_seconds: float
    reports_progress: bool
    offers_plans: bool

    @property
    def _plan_name(self) -> str | None:
        """A project's own tool keeps its name."""
        name = plan_tool.NAME
        while name in self.caller.tools:
            name = f"sayso_{name}"
        return name if self.offers_plans else None

    def schema_of(self, name: str) -> Document | None:
        tool = self.caller.tools.get(name)
        return tool.arguments.schema if tool and name != STATUS else None

    async def listing(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        if params and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "cursor: there is only one page.")
        try:
            usable = await self._usable()
        except SaysoError as error:
            raise results.protocol_error(error) from None
        listed = [_described(tool) for tool in usable]
        if self._plan_name and (writes := [it.name for it in usable if it.kind == "write"]):
            listed.append(_for_plans(self._plan_name, writes))
        # It differs by caller, and changes with their roles.
        return types.ListToolsResult(tools=[*listed, _STATUS_TOOL], ttl_ms=0, cache_scope="private")

    async def _usable(self) -> list[replies.Tool]:
        """Staff are also shown tools that they only review or own."""
        shown = (await self.caller.send(routes.TOOLS)).items
        return [tool for tool in shown if tool.name != STATUS and self.caller.might_call(tool.name)]

    async def answer(self, context: Context, params: types.CallToolRequestParams) -> Document:
        session = context.session if self.reports_progress else None
        revision, takes_tasks = context.protocol_version, tasks.are_wanted(context)
        return await self.result(params.name, revision, takes_tasks, session)

    async def result(
        self, name: str, revision: str, takes_tasks: bool, session: ServerSession | None = None
    ) -> Document:
        """Of a `tools/call`. While it waits, it reports progress to `session`."""
        began = asyncio.get_running_loop().time()
        try:
            if name == STATUS:
                asked = routes.OPERATION.parse(self.arguments)
                op = await self.caller.get(asked.id)
                seconds = min(self.wait_seconds, math.inf if asked.wait is None else asked.wait)
                op = await self._follow(session, op, began, seconds)
            else:
                is_plan = name == self._plan_name
                op = await self._propose() if is_plan else await self._call(name)
                # A read waits for nobody, so even a client that can poll is better off waiting.
                if not (takes_tasks and (is_plan or self.caller.tools[name].is_write)):
                    op = await self._follow(session, op, began, self.wait_seconds)
                if takes_tasks and answers.of(op).is_under_way:
                    return tasks.created(op)
        except SaysoError as error:
            if error.code == "unknown_tool" and error.field == "tool":  # and not a step's
                raise results.protocol_error(error) from None
            return results.of_error(error)
        return results.of(self.caller, op, revision)

    async def _call(self, name: str) -> replies.Operation:
        """It is stored before this returns, and goes on if the request is cancelled."""
        arguments, repeat_of = self.arguments, None
        if answers.REPEAT_OF in arguments:
            tool = next((each for each in await self._usable() if each.name == name), None)
            arguments, repeat_of = answers.split(tool, arguments) if tool else (arguments, None)
        return await self.caller.send(
            routes.CALL,
            tool=name,
            arguments=arguments,
            repeat_of=repeat_of,
            wait=self._first_wait,
        )

    async def _propose(self) -> replies.Plan:
        fields = plan_tool.request(self.arguments, {it.name: it for it in await self._usable()})
        return await self.caller.send(routes.PROPOSE, **fields, wait=self._first_wait)

    @property
    def _first_wait(self) -> float | None:
        """With no `wait`, as over HTTP, the gate waits briefly for a call that is under way."""
        return min(self.wait_seconds, _FIRST_SECONDS) or None

    async def _follow(
        self, session: ServerSession | None, op: Followed, began: float, seconds: float
    ) -> Followed:
        clock = asyncio.get_running_loop().time
        while op.state in AWAITED and (left := began + seconds - clock()) > 0:
            if session:
                await session.report_progress(clock() - began, message=op.summary)
            asked_at, wait = clock(), min(left, _REPORT_SECONDS)
            try:
                latest = await self.caller.get(op.id, wait)
            except SaysoError:
                break  # it is stored, so its id is worth more than the error
            if isinstance(latest, replies.Plan):
                op = latest.model_copy(update={"replayed": op.replayed})
            elif latest.changed_at != op.changed_at or latest.state != op.state:
                op = latest  # otherwise keep the answer that says "nothing new was done"
            if clock() - asked_at < wait / 2:
                break  # it has ended, or the gate is stopping and waits no more
        return op


def _for_plans(name: str, writes: list[str]) -> types.Tool:
    return types.Tool(
        name=name,
        description=plan_tool.DESCRIPTION,
        input_schema=plan_tool.schema(writes),
        annotations=types.ToolAnnotations(read_only_hint=False),
    )


def _described(tool: replies.Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description or tool.name,
        input_schema=answers.schema(tool),
        # The gate's own word. No output schema: any call may be answered with "not yet" or "no".
        annotations=types.ToolAnnotations(read_only_hint=tool.kind == "read"),
    )
