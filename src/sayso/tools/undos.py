"""The call that reverses a write, as its tool declares it."""

import re
from collections.abc import Mapping
from typing import Any

from sayso.kernel.model.operations import Operation
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.model.steps import Undo
from sayso.tools.declaration import Declaration
from sayso.values.documents import Document
from sayso.values.errors import ConfigError, Conflict, did_you_mean

_PLACEHOLDER = re.compile(r"\{(?:(\w+)\.)?([\w-]+)\}")
_FORMS = "{ARGUMENT}, {record.FIELD}, {effect.id}, {result.FIELD} or {operation.id}"


def check(tool: Declaration, tools: Mapping[str, Declaration]) -> None:
    """Raises unless the declared undo can be called. It may belong to any toolset."""
    place = tool.function.place
    if tool.undo is None:
        if tool.undo_arguments:
            raise ConfigError(f"{place}: undo_arguments needs undo, the name of a tool.")
        return
    other = tools.get(tool.undo) if isinstance(tool.undo, str) else None
    if other is None or not other.is_write:
        hint = did_you_mean(str(tool.undo), tools) if other is None else ""
        raise ConfigError(f"{place}: undo must be the name of a tool that writes.{hint}")
    if other is tool and not tool.undo_arguments:
        example = '{"address": "{record.address}"}'
        raise ConfigError(f"{place}: to undo itself it needs undo_arguments, such as {example}.")
    if len({tool.fixed_currency, other.fixed_currency} - {None}) > 1:
        raise ConfigError(f"{place}: its undo, {other.name}, is in another currency.")
    other.check_names("undo_arguments", list(tool.undo_arguments or ()), place)
    templates = _templates(tool, other)
    for name in other.arguments.schema.get("required", ()):
        if name not in templates:
            raise ConfigError(f"{place}: {other.name} needs {name}. Give it in undo_arguments.")
    for name, template in templates.items():
        if isinstance(template, str) and "{" in template and not _can_fill(tool, template):
            message = f"in undo_arguments, {name} must be a fixed value, or one of {_FORMS}"
            raise ConfigError(f"{place}: {message}, for an argument or field that exists.")


def _templates(tool: Declaration, other: Declaration) -> Document:
    shared = {name: f"{{{name}}}" for name in other.arguments.names if name in tool.arguments.names}
    return shared | dict(tool.undo_arguments or {})


def _parts(template: Any) -> tuple[str | None, str] | None:
    found = _PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return (found[1], found[2]) if found else None


def _can_fill(tool: Declaration, template: str) -> bool:
    match _parts(template):
        case (None, name):
            return name in tool.arguments.names
        case ("record", name):
            return bool(tool.loader and name in tool.loader.model.model_fields)
        case ("effect", "id"):
            return tool.readback is not None
        case ("operation", "id") | ("result", _):
            return True
    return False


def foreseen(
    tools: Mapping[str, Declaration], op: Operation, before: Snapshot | None
) -> Undo | None:
    """As far as it is known before the write. `before` is the record that the write meets."""
    tool, content = tools.get(op.tool), op.content
    if not (tool and tool.undo and content):
        return None
    known = {
        None: content.arguments,
        "record": before.fields if before else {},
        "operation": {"id": op.id},
    }
    arguments = {}
    for name, template in _templates(tool, tools[tool.undo]).items():
        parts = _parts(template)
        if parts is None or parts[0] not in known:
            arguments[name] = template
        elif parts[1] in known[parts[0]]:  # an argument that was left out stays out
            arguments[name] = known[parts[0]][parts[1]]
    return Undo(tool.undo, tools[tool.undo].build, arguments)


def call(tools: Mapping[str, Declaration], op: Operation) -> Undo:
    """For a write that was made. Raises if it cannot be undone."""
    undo = foreseen(tools, op, op.record_at_claim)
    if undo is None:
        why = "Its arguments were erased" if op.erased_at else f"{op.tool} declares no undo"
        raise Conflict(f"{why}, so the gate cannot undo it.", code="cannot_undo")
    # To lift a hold that was there before would take back somebody else's change.
    if op.changed_nothing and not fields_put_back(tools[op.tool]):
        raise Conflict("It changed nothing, so there is nothing to undo.", code="cannot_undo")
    effects = op.evidence or ()
    learnt = {
        "effect": effects[0] if len(effects) == 1 else {},
        "result": op.result if isinstance(op.result, dict) else {},
    }
    # By the declaration, and not by the values: a caller's text may look like a placeholder.
    for name, template in (tools[op.tool].undo_arguments or {}).items():
        if (parts := _parts(template)) and parts[0] in learnt:
            if (value := learnt[parts[0]].get(parts[1])) is None:
                message = f"Its undo needs {template}, which the gate never learnt."
                raise Conflict(message, code="cannot_undo")
            undo.arguments[name] = value
    return undo


def known_only_afterwards(tool: Declaration) -> list[str]:
    """The arguments of its undo that `foreseen` must leave open."""
    sources = {name: _parts(each) for name, each in (tool.undo_arguments or {}).items()}
    return [name for name, parts in sources.items() if parts and parts[0] in ("effect", "result")]


def fields_put_back(tool: Declaration) -> list[str]:
    """Those of its record whose old values are arguments of its undo."""
    sources = (_parts(each) for each in (tool.undo_arguments or {}).values())
    return [parts[1] for parts in sources if parts and parts[0] == "record"]


def shows_the_record(tool: Declaration) -> bool:
    return bool(fields_put_back(tool))
