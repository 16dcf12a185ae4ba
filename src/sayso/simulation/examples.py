"""Example calls and the verdicts that a policy should give them."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.proposals import Content, Snapshot
from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine, new_id
from sayso.policy import clock
from sayso.policy.settings import Name, PrincipalName, Quorum, Seconds, Section, Text
from sayso.runs import origins, runs_sql
from sayso.simulation import rehearsal
from sayso.simulation.rehearsal import Answer, Verdict
from sayso.tools.declaration import Declaration
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput, did_you_mean
from sayso.values.provenance import Memory
from sayso.wire.requests import invalid
from sayso.writes import claim, history


class Example(Section):
    """A `[[case]]` of policy-tests.toml. It leaves out grants, and the right to read back."""

    name: Text
    tool: Text
    arguments: dict[str, Any] = Field(default_factory=dict)
    record: dict[str, Any] | None = None  # the fields of the tool's target
    roles: list[Name]
    initiator_roles: list[Name] | None = None  # if they differ from the caller's
    caller: PrincipalName = "agent"
    initiator: PrincipalName = "person"  # with the caller's name, a person who calls directly
    tenant: Name | None = None  # theirs and the record's; by default, the home tenant
    # For provenance: the initiator's words, and the values that the run has read.
    request: str | None = None
    seen: dict[Literal["trusted", "untrusted", "sensitive"], list[Text]] = Field(
        default_factory=dict
    )
    # Calls that ran just before, for limits. Each gives the arguments in which it differs.
    after: Annotated[list[dict[str, Any]], Field(max_length=1_000)] = Field(default_factory=list)
    # Needed if a rule of the tool reads the time. Without it, a window is open.
    at: Annotated[datetime, BeforeValidator(clock.moment)] | None = None
    # How long ago fields were changed, by record. Any other field was never changed.
    since_change: dict[str, dict[str, Seconds]] = Field(default_factory=dict)
    expect: Answer
    code: Text | None = None
    rule: Text | None = None  # a rule of review.cedar that decides
    reviewers: dict[Name, Quorum] | None = None
    stages: list[dict[Name, Quorum]] | None = None  # instead of `reviewers`, in their order

    def misses(self, verdict: Verdict) -> Iterator[str]:
        if verdict.answer != self.expect:
            yield f"Expected {self.expect}, got {verdict.answer}."
            return
        if verdict.code == "policy_error" and not self.code:
            yield "It is refused only because a rule failed."
        if self.code and verdict.code != self.code:
            yield f"Expected the code {self.code}, got {verdict.code or 'none'}."
        if self.rule and self.rule not in verdict.rules:
            yield f"Expected the rule {self.rule}, got {', '.join(verdict.rules) or 'none'}."
        got = ", then ".join(str(dict(each)) for each in verdict.stages) or "{}"
        if self.reviewers is not None and list(verdict.stages or [{}]) != [self.reviewers]:
            yield f"Expected the reviewers {self.reviewers}, got {got}."
        if self.stages is not None and list(verdict.stages) != self.stages:
            yield f"Expected the stages {', then '.join(map(str, self.stages))}, got {got}."


def try_out(tx: Tx, engine: Engine, example: Example) -> Verdict:
    """`tx` is an empty scratch database. An error's field is a key of the example."""
    tool = engine.tools.get(example.tool)
    if tool is None:
        hint = did_you_mean(example.tool, engine.tools)
        raise InvalidInput(f"no tool is named {example.tool!r}.{hint}", field="tool")
    snapshot, run = _snapshot(tool, example.record), _open_run(tx, engine, example)
    op = _operation(tool, run, example.arguments, snapshot)
    for changes in example.after:
        try:
            earlier = _operation(tool, run, example.arguments | changes, snapshot)
        except InvalidInput as error:
            raise InvalidInput(str(error), field="after") from None
        claim.reserve(tx, engine, earlier)
    op.origins = origins.trace(tx, engine, op, snapshot)
    _add_changes(tx, engine, op, example)
    return rehearsal.judge(tx, engine, op, knows_verifier=False, at=_time(tx, engine, example))


def _time(tx: Tx, engine: Engine, example: Example) -> float:
    """A case must give the same answer whenever it is run."""
    rules = engine.policy.tools[example.tool]
    if example.at:
        return clock.timestamp(example.at, rules.local_zone)
    if rules.reads_the_time or example.expect == "held":
        message = 'is needed, as the answer depends on the time. Add at = "2026-01-31 09:30".'
        raise InvalidInput(message, field="at")
    return rules.window.opens_at(tx.now) if rules.window else tx.now


def _add_changes(tx: Tx, engine: Engine, op: Operation, example: Example) -> None:
    links = {link.field: link for link in engine.policy.history.readers.get(op.tool, ())}
    for record, ages in example.since_change.items():
        for name, seconds in ages.items():
            if (field := f"{record}.{name}") not in links:
                message = f"no rule of {op.tool} asks about {field}.{did_you_mean(field, links)}"
                raise InvalidInput(message, field="since_change")
            history.suppose(tx, op, links[field], tx.now - seconds)


def _snapshot(tool: Declaration, fields: Document | None) -> Snapshot | None:
    if tool.loader is None:
        if fields is not None:
            raise InvalidInput(f"{tool.name} has no target, so it takes none.", field="record")
        return None
    known = tool.loader.model.model_fields
    for name, value in (fields or {}).items():
        if name not in known:
            hint = did_you_mean(name, known) or f" Its fields are: {', '.join(known)}."
            raise InvalidInput(f"is not a field of the record.{hint}", field=f"record.{name}")
        if isinstance(value, Decimal) and known[name].annotation is str:
            raise InvalidInput("is text, so put it in quotes.", field=f"record.{name}")
    try:
        return tool.loader.snapshot(tool.loader.model.model_validate(fields or {}))
    except ValidationError as error:
        raise invalid(error, "record") from None


def _open_run(tx: Tx, engine: Engine, example: Example) -> Run:
    tenant = example.tenant or engine.home
    agent, person, name = example.caller, example.initiator, new_id("run")
    own = example.roles if example.initiator_roles is None else example.initiator_roles
    principals_sql.save_principal(tx, Principal(tenant, person, "person", frozenset(own)))
    if agent != person:
        principals_sql.save_principal(
            tx, Principal(tenant, agent, "agent", frozenset(example.roles))
        )
    run = Run(
        name, tenant, agent, person, example.request, None, name, None, [], person, 0, FOREVER
    )
    runs_sql.add_run(tx, run)
    seen = [(kind, value) for kind, values in example.seen.items() for value in values]
    runs_sql.remember(tx, name, [Memory(*each, "a read", "the result", "seen") for each in seen])
    return run


def _operation(
    tool: Declaration, run: Run, given: Document, snapshot: Snapshot | None
) -> Operation:
    arguments, name = tool.arguments.normalise(given), new_id("op")
    target = tool.loader.target(arguments) if tool.loader else None
    parties = (run.tenant, run.initiator, run.agent)
    blank = Content(name, *parties, tool.name, tool.build, target, arguments, None, None)
    content = tool.bind(blank, snapshot)
    tool.check_call(content)
    proposal = content.seal(1, snapshot)
    op = Operation(
        name, *parties, tool.name, tool.is_write, target, name, name, proposal, proposal.digest
    )
    op.run_id = op.root_id = run.id
    return op
