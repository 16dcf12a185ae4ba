"""Run every part of the check."""

from collections.abc import Iterator, Mapping, Sequence

from sayso.core.limits import Limit
from sayso.policy import schema
from sayso.policy.check import arguments, fields
from sayso.policy.check.findings import Finding
from sayso.policy.check.influence import Influence
from sayso.policy.rules import Purpose, Rule
from sayso.tools.tool import Declaration


def check(
    tools: Mapping[str, Declaration],
    rules: Mapping[Purpose, Sequence[Rule]],
    limits: Sequence[Limit],
    influence: Influence,
) -> list[Finding]:
    """Errors first."""
    found = list(fields.undeclared(tools, influence))
    for tool in tools.values():
        found += _in_rules(tool, rules, influence)
        found += fields.in_readback(tool, influence)
        found += arguments.by_name(tool)
        found += arguments.thresholds(tool, rules["review"], limits)
    return sorted(dict.fromkeys(found), key=lambda finding: not finding.blocks)


def _in_rules(
    tool: Declaration, rules: Mapping[Purpose, Sequence[Rule]], influence: Influence
) -> Iterator[Finding]:
    permission = tool.readback and tool.readback.permission
    for purpose, own in rules.items():
        if purpose == "review" and not tool.is_write:
            continue
        for rule in own:
            reads_back = purpose == "access" and permission and rule.covers_action(permission)
            if (rule.covers_action(tool.name) or reads_back) and _fits(rule, tool):
                yield from fields.in_rule(rule, purpose, tool, influence)
                yield from arguments.in_rule(rule, purpose, tool)


def _fits(rule: Rule, tool: Declaration) -> bool:
    scope = rule.tree["resource"]
    kind = scope.get("entity_type") or scope.get("entity", {}).get("type")
    return kind is None or kind == schema.resource_type(tool)
