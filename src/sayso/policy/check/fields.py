"""Rules and success tests that depend on a field which a customer or an agent can write."""

from collections.abc import Iterator, Mapping, Sequence

from sayso.policy.check.expressions import actions_of, known_of, uses
from sayso.policy.check.influence import Influence, Path
from sayso.policy.check.moves import Moves
from sayso.policy.check.weaknesses import Weakness, gap
from sayso.policy.rules import Purpose, Rule
from sayso.tools.declaration import Declaration
from sayso.values.errors import did_you_mean


def outcome(rule: Rule, purpose: Purpose, tool: Declaration) -> str:
    if purpose == "access":
        return f"{tool.name} is allowed"
    chooses = rule.forbids and (rule.reviewers or rule.quorum or rule.stage or rule.escalate_to)
    return f"who reviews {tool.name}" if chooses else f"{tool.name} runs alone"


def in_rule(
    rule: Rule, purpose: Purpose, tool: Declaration, influence: Influence, moves: Moves
) -> Iterator[Weakness]:
    fields = []
    for action in filter(rule.covers_action, actions_of(tool, purpose)):
        for use in uses(rule, known_of(tool, action)):
            root, *steps = use.path
            if root != "resource" or tool.loader:
                record = tool.loader.name if root == "resource" and tool.loader else root
                fields += [(action, each) for each in influence.fields_at(record, steps)]
    ending = outcome(rule, purpose, tool)
    for action, field in dict.fromkeys(fields):
        judged = moves.judge(rule, tool, action, field)
        harmless = [name for name, opening in judged.items() if opening is None]
        if path := influence.path_to(field, harmless=harmless):
            fix = _fix(path, field, judged, influence)
            yield writable(rule, field, path, ending, fix, influence)


def writable(
    rule: Rule, field: str, path: Path, ending: str, fix: str, influence: Influence
) -> Weakness:
    return Weakness(
        "writable-reviewers" if ending.startswith("who reviews ") else "writable-rule",
        "error",
        rule.place,
        f'The rule "{rule.id}" depends on {field}, which {path.who} can write.',
        (*path.steps, f'rule "{rule.id}"', ending),
        f'{fix} To accept it, add @allow("{field}") @because("...").',
        influence.exception(dict.fromkeys(rule.allowed, rule.because), field),
    )


def in_readback(tool: Declaration, influence: Influence, moves: Moves) -> Iterator[Weakness]:
    if tool.readback is None:
        return
    place = tool.readback.function.location
    for field in influence.expand(tool.readback.reads or ()):
        if path := influence.path_to(field, tool, moves.unlike(tool, field)):
            yield Weakness(
                "writable-readback",
                "error",
                place,
                f"The readback of {tool.name} reads {field}, which {path.who} can write.",
                (*path.steps, "readback", f"{tool.name} succeeded"),
                f"Read a record that only {tool.name} writes, and name it in its writes. To accept"
                f' it, declare the tool with allow={{"{field}": "why"}}.',
                influence.exception(tool.allow, field),
            )


def _fix(path: Path, field: str, judged: Mapping[str, str | None], influence: Influence) -> str:
    if path.writer is None:
        return f"Use a grant instead or, if no outsider can write {field}, mark it sayso.Trusted."
    if opening := judged.get(path.writer.name):
        return (
            f"{path.writer.name} can {opening}, which helps a call past this rule. Forbid that in"
            " access.cedar, or keep agents from the tool."
        )
    if path.writer.writes is None:
        return f"{path.writer.name} does not say what it changes. Declare it with writes=[...]."
    if path.copies and path.writer.copies is None:
        return f"{path.writer.name} does not say what it copies. Declare it with copies=[...]."
    fix = f"Decide on a field that {path.writer.name} cannot change, or use a grant."
    if influence.is_trusted(field) and field in influence.all_fields:
        fix += f' If it only moves it forward, say so under [moves."{field}"] in sayso.toml.'
    return fix


def undeclared(
    tool: Declaration, tools: Mapping[str, Declaration], influence: Influence
) -> Iterator[Weakness]:
    """Gaps through which a path could go unseen."""
    if not tool.is_write:
        return
    writers = [each for each in tools.values() if each.is_write]
    has_records = any(each.loader for each in tools.values())
    place = tool.function.location
    if has_records and tool.loader is None and tool.writes is None:
        message = f"{tool.name} has no target, and does not say what it writes."
        yield gap(place, message, "Declare it with writes=[...], or writes=[].")
    if len(writers) > 1 and tool.readback and tool.readback.reads is None:
        message = f"The readback of {tool.name} does not say what it reads."
        yield gap(tool.readback.function.location, message, "Declare it with reads=[...].")
    for name in tool.writes or ():
        known = influence.fields_of(name.partition(".")[0])
        is_field = influence.field(name) in known or name.endswith((".tenant", ".version"))
        if "." in name and known and not is_field:
            message = f"{tool.name} writes {name}, which is not a field of that record."
            fix = f"Name a field, or a table without a dot.{did_you_mean(name, known)}"
            yield gap(place, message, fix)
        elif "." in name and not known and (hint := did_you_mean(name, influence.all_fields)):
            message = f"{tool.name} writes {name}, and no record has that name."
            yield gap(place, message, f"Name a field, or a table without a dot.{hint}")


def unconfirmed(writes: Sequence[Declaration]) -> Weakness:
    """One warning for all of them, since an imported service can have hundreds."""
    names = writes[0].name + f" and {len(writes) - 1} more" * (len(writes) > 1)
    message = f"Every call of {names} is refused, because nothing would confirm the change."
    return gap(writes[0].function.location, message, "Give it a readback, or declare it blind.")
