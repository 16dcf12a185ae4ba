"""People accept a release before it is deployed: its tools' new builds, and its changed rules.

The gate does not have the release's code, so it takes the submitter's word for what each build is.
It does not take their word for who must decide: that comes from the rules, and an administrator
accepts any change to those. A release that still waits is refused once its submitter's token is
revoked, or they may no longer release.
"""

import asyncio
import json
from functools import partial

from pydantic import TypeAdapter, ValidationError

from sayso.audit import audit_sql
from sayso.changes import changes_sql, path, rules
from sayso.changes.kinds import ChangeKind
from sayso.controls import accepting, builds_sql, drills_sql, grounds, rulebooks, rulebooks_sql
from sayso.controls.grounds import Build, Grounds
from sayso.db.base import Tx
from sayso.identity import people, sponsors_sql, tokens_sql
from sayso.kernel.administration.authority import Deciders
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import RELEASE, Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.policy import rulebook
from sayso.policy.rulebook import Rulebook
from sayso.queries import views
from sayso.values.documents import Document, key
from sayso.values.errors import ConfigError, Conflict, Forbidden, InvalidInput, SaysoError
from sayso.values.reasons import ADMIN, DEPLOYER, INITIATOR, reason
from sayso.wire import drills, replies
from sayso.wire.releases import Candidate, ChangedTool, NewRelease, Outstanding
from sayso.writes.moves import move

_WHY = "Once this is accepted, the release can be deployed without holding anything up."
_AT_ONCE = "Whoever has several of the roles that it needs approves once for all of them."
_LASTS_SECONDS = 30 * 86_400  # for a decision, and then again for the deployment


async def outstanding(engine: Engine, identity: Identity, request: Candidate) -> Outstanding:
    return await engine.store.read(lambda tx: _outstanding(tx, engine, identity.caller, request))


async def submit(engine: Engine, identity: Identity, request: NewRelease) -> replies.Operation:
    is_changed = (await outstanding(engine, identity, request)).rules
    book = await asyncio.to_thread(_rulebook, request)
    replay = await asyncio.to_thread(engine.try_rules, book) if is_changed else {}
    body = partial(_submit, engine, identity.token_id, request, book, replay)
    return views.operation(await people.govern(engine, identity, body))


def _may_release(engine: Engine, actor: Principal) -> bool:
    return actor.tenant == engine.home and (actor.acts_as(DEPLOYER) or actor.acts_as(ADMIN))


def _outstanding(tx: Tx, engine: Engine, actor: Principal, request: Candidate) -> Outstanding:
    if not _may_release(engine, actor):
        raise Forbidden(f"Only an administrator, or someone with the role {DEPLOYER}, may release.")
    if rulebooks.holding(tx) is None:
        message = "This gate is in development, where no release needs accepting."
        raise Conflict(message, code="development")
    builds = [(name, build, request.release) for name, build in sorted(request.builds.items())]
    same = (it for it in _waiting(tx, engine) if path.arguments(it)["same"] == _same(request))
    return Outstanding(
        tools=[it[0] for it in builds if not (builds_sql.acceptance(tx, *it) or [None])[0]],
        rules=not _are_accepted(tx, request.rules),
        not_drilled=[it[0] for it in builds if drills_sql.standing(tx, *it) == "not_drilled"],
        waiting=next((it.id for it in same if not _obstacle(tx, engine, it)), None),
    )


def _are_accepted(tx: Tx, digest: str) -> bool:
    """Whether these rules hold now, or will once they are deployed."""
    return any(
        it and it.digest == digest for it in (rulebooks.holding(tx), rulebooks_sql.ahead(tx))
    )


def _waiting(tx: Tx, engine: Engine) -> list[Operation]:
    found = (it for it in changes_sql.waiting(tx, engine.home) if it.tool == RELEASE)
    return [it for it in found if it.content and not it.has_expired(tx.now)]


def _same(request: Candidate) -> str:
    """Drills are dated, so two submissions of one release differ in all but this."""
    return key(request.release, request.builds, request.rules)


def _rulebook(request: NewRelease) -> Rulebook:
    try:
        book = TypeAdapter(Rulebook).validate_json(request.rulebook)
        is_whole = book.cedar.keys() == {"access.cedar", "review.cedar"}
        is_whole &= book.digest == request.rules and book.owners.keys() == request.builds.keys()
    except (ValidationError, ConfigError):
        is_whole = False
    if not is_whole:
        raise InvalidInput("is not the rulebook of these rules and tools.", field="rulebook")
    if book.settings.get("environment") != "production":
        raise InvalidInput("is for development, and this gate is not.", field="rulebook")
    return book


def _submit(
    engine: Engine,
    token_id: str,
    request: NewRelease,
    book: Rulebook,
    replay: Document,
    tx: Tx,
    actor: Principal,
) -> Operation:
    cluster.require_current(tx, engine)
    needed, accepted = _outstanding(tx, engine, actor, request), engine.accepted
    assert accepted
    names = [it.name for it in request.tools]
    if sorted(names) != sorted({*needed.tools, *set(names).intersection(needed.not_drilled)}):
        message = "are not those that need accepting now. Run `sayso release` again."
        raise Conflict(message, code="stale_release", field="tools")
    if not (names or needed.rules):
        raise Conflict("All of this is accepted already.", code="stale_release")
    given = {
        "submitted_by": actor.name,
        "submitted_with": token_id,
        "same": _same(request),
        "tools": [_described(engine, request, book, it) for it in request.tools],
        "difference": rulebook.difference(accepted, book) if needed.rules else {},
        "replay": replay,
        "changes_rules": needed.rules,
        "old_rules": accepted.digest,
        "new_rules": book.digest,
        "changes_release": request.release != engine.release,
        **request.model_dump(include={"release", "policy_tests", "warnings", "note"}),
    }
    for each in given["tools"]:
        _weigh(tx, request.release, each)
    earlier = _waiting(tx, engine)
    op = path.propose(tx, engine, ACCEPT_RELEASE, engine.home, given, None)
    audit_sql.record(tx, engine.home, actor.name, "release_submitted", op.id)
    for other in (it for it in earlier if it.id != op.id):
        why = reason("superseded", f"A later release, {op.id}, has taken its place.", INITIATOR)
        move(tx, engine, other, State.REFUSED, why)
    return op


def _described(engine: Engine, request: NewRelease, book: Rulebook, tool: ChangedTool) -> Document:
    running, build = engine.tools.get(tool.name), request.builds[tool.name]
    if running and running.is_write and tool.guarantee is None and running.build == build:
        raise InvalidInput(f"{tool.name} is a write, and is given as a read.", field="tools")
    report = drills.parse(tool.report) if tool.report else None
    gaps = report.gaps() if report else [drills.NOT_DRILLED] * bool(tool.guarantee)
    # The `release` setting stands for the code that no build covers.
    is_same = running and (running.build, engine.release) == (build, request.release)
    return tool.model_dump() | {
        "build": build,
        "owner": book.owners[tool.name],
        "status": "new" if not running else "same" if is_same else "changed",
        "responses": {it: request.responses[it] for it in gaps if it in request.responses},
    }


def _build(release: str, tool: Document) -> Build:
    return Build(tool["name"], tool["build"], release, tool["guarded"])


def _weigh(tx: Tx, release: str, tool: Document) -> Grounds | None:
    """Raises unless the build may be accepted on what was submitted. A read needs no grounds."""
    # Only a write is drilled, so a build with a breach is one, whatever the submitter calls it.
    if tool["guarantee"] is None and not drills_sql.is_breached(tx, tool["name"], tool["build"]):
        return None
    report = json.loads(tool["report"]) if tool["report"] else None
    try:
        return grounds.weigh(tx, _build(release, tool), report, tool["responses"])
    except (Conflict, InvalidInput) as error:
        raise type(error)(f"{tool['name']}: {error}", code=error.code) from None


def _deciders(tx: Tx, engine: Engine, op: Operation) -> Deciders:
    given = path.arguments(op)
    seats, is_signed = {each["owner"]: 1 for each in given["tools"]}, False
    if given["changes_rules"]:
        for_rules = rules.deciders(tx, engine, op) or Deciders({ADMIN: 1}, _WHY)
        seats, is_signed = seats | dict(for_rules.seats), for_rules.signed
    why = [_WHY, _AT_ONCE] if len(seats) > 1 else [_WHY]
    staff = sponsors_sql.able_people(tx, op.tenant)
    for role in sorted(set(seats).difference(*(it.roles | it.lapsed_roles for it in staff))):
        why.append(f"Nobody has the role {role} yet, so an administrator must first give it.")
    return Deciders(seats, " ".join(why), signed=is_signed, may_overlap=True)


def _obstacle(tx: Tx, engine: Engine, op: Operation) -> str | None:
    given, accepted = path.arguments(op), rulebooks.holding(tx)
    if accepted is None or accepted.digest not in (given["old_rules"], given["new_rules"]):
        return "Other rules were accepted after it was submitted. Run `sayso release` again."
    if not (given["changes_rules"] or _are_accepted(tx, given["new_rules"])):
        return "The acceptance of its rules has lapsed. Run `sayso release` again."
    found = tokens_sql.token_and_holder(tx, given["submitted_with"])
    if not found or found[0].revoked_at or not _may_release(engine, found[1]):
        return (
            f"It rests on the word of {given['submitted_by']}, whose token was revoked or who may"
            " no longer release. Run `sayso release` again."
        )
    try:
        for each in given["tools"]:
            _weigh(tx, given["release"], each)
    except SaysoError as error:  # a breach has been recorded since
        return error.message
    return None


def _apply(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    given = path.arguments(op)

    def holder(role: str) -> str:
        return next((it for it in approvers if it.holds(role)), approvers[0]).name

    for each in given["tools"]:
        build, weighed = _build(given["release"], each), _weigh(tx, given["release"], each)
        accepting.record(tx, engine, build, holder(each["owner"]), weighed, change=op.id)
    # Only the latest release's rules await their deployment, so an abandoned one loosens nothing.
    rulebooks_sql.drop_ahead(tx, but=given["new_rules"])
    if given["changes_rules"] and not _are_accepted(tx, given["new_rules"]):
        ahead = rulebooks_sql.Ahead(given["new_rules"], op.id, holder(ADMIN))
        rulebooks_sql.accept_ahead(tx, ahead, tx.now + _LASTS_SECONDS)
        if engine.held_to and rulebooks.take_up_release(tx, engine.files):  # it was deployed early
            rules.put_in_force(tx, engine)
    people.reconsider_held(tx, engine)


ACCEPT_RELEASE = ChangeKind(
    *(RELEASE, "Accept a new release", _deciders, _obstacle, _apply),
    request_seconds=_LASTS_SECONDS,
)
