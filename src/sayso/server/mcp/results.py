"""An operation, a plan or an error, as the result of a tool call."""

from contextlib import suppress

from mcp import MCPError, types
from mcp.types.methods import serialize_server_result
from pydantic import ValidationError

from sayso.server.mcp.caller import Caller
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput, NotFound, SaysoError
from sayso.wire import answers, replies

STATUS = "operation_status"


def of(caller: Caller, op: replies.Operation | replies.Plan, revision: str) -> Document:
    if isinstance(op, replies.Plan):
        return _complete(answers.of_plan(op, follow_with=STATUS).as_mcp_result())
    answer, tool = answers.of_operation(op, follow_with=STATUS), caller.tools.get(op.tool)
    # Any other tool's result is data, however much it looks like this protocol's.
    if tool and tool.definition is not None and (rich := _passed_on(op, answer, tool.is_write)):
        with suppress(ValidationError):  # the client's revision may be older than the server's
            return serialize_server_result("tools/call", revision, _complete(rich))
    return _complete(answer.as_mcp_result())


def _passed_on(op: replies.Operation, answer: answers.Answer, is_write: bool) -> Document | None:
    """What an upstream server said. Beside a doubt or a failure, never its receipt."""
    said = op.result
    if not (isinstance(said, dict) and isinstance(said.get("content"), list)):
        return None
    if "result" not in answer.data and not (answer.is_error and said.get("isError")):
        return None
    verdict = {
        name: value for name, value in answer.data.items() if name not in ("result", "error")
    }
    content = said["content"]
    if is_write or answer.is_error:
        content = [*content, {"type": "text", "text": answer._replace(data=verdict).text}]
    return {**said, "content": content, "isError": answer.is_error, "_meta": {"sayso": verdict}}


def of_error(error: SaysoError) -> Document:
    return _complete(answers.of_error(error).as_mcp_result())


def _complete(result: Document) -> Document:
    return {**result, "resultType": "complete"}  # which the SDK drops for older revisions


def protocol_error(error: SaysoError) -> MCPError:
    is_callers = isinstance(error, InvalidInput | NotFound)
    code = types.INVALID_PARAMS if is_callers else types.INTERNAL_ERROR
    return MCPError(code, str(error), {"code": error.code})
