"""What a tool expects its target to look like afterwards. It is no proof of anything."""

import json
from collections.abc import Mapping

from sayso.kernel.model.operations import Operation
from sayso.kernel.model.proposals import Snapshot
from sayso.node.runtime import Engine, log
from sayso.tools.context import Context
from sayso.tools.functions import to_json
from sayso.tools.readbacks import Unusable
from sayso.values.documents import Document
from sayso.writes import tool_code


async def expected(engine: Engine, op: Operation, before: Snapshot | None) -> Document | None:
    """The fields that would change. None without a preview for this build, or if it fails."""
    tool, content = engine.tools.get(op.tool), op.content
    if not (tool and tool.loader and content and before) or content.build != tool.build:
        return None
    if tool.preview is None:
        return tool.sets and _differing(
            _set_by(content.arguments, tool.arguments.nullable, *tool.sets), before
        )
    model = tool.loader.model
    context = Context(tenant=op.tenant, initiator=op.initiator, caller=op.caller)
    saved = {name: each for name, each in before.fields.items() if name in model.model_fields}
    try:
        text = json.dumps(saved | {"tenant": op.tenant, "version": before.version})
        record = model.model_validate_json(text, by_name=True)
        values = tool.arguments.values(content.arguments, content.currency) | {"record": record}
        after = await tool_code.invoke(engine, tool, tool.preview, context, values)
        if not (isinstance(after, Mapping) and after.keys() <= before.fields.keys()):
            raise Unusable(f"it did not return a dict of {model.__name__}'s fields")
        changes: Document = to_json(dict(after))
    except tool_code.FAULTS as error:
        log.warning("The preview of %s failed (%s).", tool.name, tool_code.describe(error))
        return None
    return _differing(changes, before)


def _set_by(
    given: Document, nullable: frozenset[str], fields: Mapping[str, str], fixed: Document
) -> Document:
    """An argument that was left out leaves its field alone."""
    sent = {name for name, value in given.items() if value is not None or name in nullable}
    return {field: given[name] for name, field in fields.items() if name in sent} | fixed


def _differing(changes: Document, before: Snapshot) -> Document:
    return {name: each for name, each in changes.items() if each != before.fields.get(name)}
