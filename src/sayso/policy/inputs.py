"""What the answer of a set of rules can depend on, as read from their syntax trees.

Cedar is given nothing else, and is not asked twice about calls that differ in nothing else.
"""

from collections.abc import Iterator, Sequence

from sayso.policy.rules import FactPath, Node, Rule, path_of
from sayso.values.documents import Document


class Inputs:
    def __init__(self, rules: Sequence[Rule], resource_type: str) -> None:
        nodes = [node for rule in rules for node in rule.nodes()]
        self._mentions = [path for node in nodes if (path := path_of(node))]
        self._taken = [step for node in nodes for step in _attribute_taken(node)]
        literals = {node["__entity"].get("type") for node in nodes if "__entity" in node}
        # As in `resource == Order::"7"`. `Order::"7".paid` may read any field of the record, too.
        self.names_a_record = (
            resource_type in literals
            or self._is_used_whole(("resource",))
            or any("in" in rule.tree["resource"] for rule in rules)
            or any("entity" in rule.tree["resource"] for rule in rules)
        )
        # Then Cedar needs neither the principal's roles nor the record.
        self.is_only_context = (
            not (literals or self.names_a_record)
            and all(rule.tree["principal"]["op"] == "All" for rule in rules)
            and all(path[0] == "context" for path in self._mentions)
        )

    def narrow(self, shape: Document, path: FactPath) -> Document:
        """Only the attributes that a rule names. Otherwise Cedar would parse a whole mail."""
        if shape["type"] != "Record" or self._is_used_whole(path):
            return shape
        kept = {
            name: self.narrow(inner, (*path, name))
            for name, inner in shape["attributes"].items()
            if (path, name) in self._taken
        }
        return shape | {"attributes": kept}

    def _is_used_whole(self, path: FactPath) -> bool:
        """In any other way than to take an attribute from it, as in `context.args == {...}`."""
        return self._mentions.count(path) > sum(holder == path for holder, _ in self._taken)


def _attribute_taken(node: Node) -> Iterator[tuple[FactPath, str]]:
    match node.get(".") or node.get("has"):
        case {"left": holder, "attr": str(name)}:
            yield path_of(holder), name
