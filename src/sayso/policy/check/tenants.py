"""Find permits that name a tenant which their tool does not serve."""

from collections.abc import Callable, Iterator, Sequence

from sayso.policy.check.weaknesses import Weakness, gap
from sayso.policy.rules import TENANTS, Node, Rule, path_of


def unserved(
    tool: str, access: Sequence[Rule], serves: Callable[[str], bool]
) -> Iterator[Weakness]:
    """Such a permit does nothing, because only sayso.toml opens a tool to a tenant."""
    for rule in access:
        if rule.forbids or not rule.covers_action(tool):
            continue
        required = (each["body"] for each in rule.tree["conditions"] if each["kind"] == "when")
        named = {name for body in required for name in _admitted(body)}
        if names := ", ".join(sorted(name for name in named if not serves(name))):
            message = f"This rule permits {tool} in {names}, which the tool does not serve."
            fix = f"List every tenant that it serves in `tenants`, under [tools.{tool}]."
            yield gap(rule.place, message, fix)


def _admitted(node: Node) -> Iterator[str]:
    """The names in `principal.tenant == "a"` and `["a", "b"].contains(principal.tenant)`."""
    ((operator, operands),) = node.items()
    if operator not in ("&&", "||", "==", "contains"):
        return
    left, right = operands["left"], operands["right"]
    if operator in ("&&", "||"):
        yield from (*_admitted(left), *_admitted(right))
    elif path_of(left) in TENANTS or path_of(right) in TENANTS:
        values = (each.get("Value") for each in (*left.get("Set", [left]), right))
        yield from (value for value in values if isinstance(value, str))
