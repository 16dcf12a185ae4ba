"""An operation, or an error, as the result of a tool call."""

from mcp import MCPError, types

from sayso.core.documents import Document
from sayso.core.errors import InvalidInput, NotFound, SaysoError
from sayso.server.mcp.caller import Caller
from sayso.wire import answers, replies, tool_results

STATUS = "operation_status"


def of_operation(caller: Caller, op: replies.Operation) -> Document:
    return _complete(tool_results.of_answer(answers.of_operation(op, follow_with=STATUS)))


def of_error(error: SaysoError) -> Document:
    return _complete(tool_results.of_answer(answers.of_error(error)))


def _complete(result: Document) -> Document:
    return {**result, "resultType": "complete"}  # which the SDK drops for older revisions


def protocol_error(error: SaysoError) -> MCPError:
    is_callers = isinstance(error, InvalidInput | NotFound)
    code = types.INVALID_PARAMS if is_callers else types.INTERNAL_ERROR
    return MCPError(code, str(error), {"code": error.code})
