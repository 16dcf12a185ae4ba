"""Which parts of running the gate are open to whom. The navigation and the use cases both ask."""

from typing import Literal

from sayso.controls import halts_sql
from sayso.db.base import Tx
from sayso.identity import credentials
from sayso.kernel.checks import concerns
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries.oversight import oversight_sql
from sayso.values.errors import Forbidden
from sayso.values.reasons import INVESTIGATOR

# "restored" has no page: it is a notice on all of them.
Area = Literal["attention", "tools", "people", "refused", "audit", "health", "observed", "restored"]

_IS_FOR: dict[Area, str] = {
    "attention": "people",
    "tools": "administrators, and the owners of tools and agents",
    "people": "administrators",
    "refused": "investigators",
    "audit": "investigators",
    "health": "administrators and investigators",
}


def open_to(tx: Tx, engine: Engine, person: Principal) -> frozenset[Area]:
    if person.kind != "person":
        return frozenset()
    found: set[Area] = {"attention"}
    if person.is_admin:
        found |= {"tools", "people", "health"}
    elif owned_tools(engine, person) or oversight_sql.agents(tx, person.tenant, person.name, 1):
        found.add("tools")
    if person.acts_as(INVESTIGATOR):
        found |= {"refused", "audit", "health"}
    if engine.observed_callers and ("health" in found or owned_tools(engine, person)):
        found.add("observed")
    if concerns.reconciliation(halts_sql.halts(tx)):
        found.add("restored")
    return frozenset(found)


def owned_tools(engine: Engine, person: Principal) -> list[str]:
    return [tool.name for tool in engine.tools.values() if person.acts_as(tool.owner)]


def enter(tx: Tx, engine: Engine, identity: Identity, area: Area) -> Identity:
    """The identity as it is in this transaction, so that a long read ends with its authority."""
    who = credentials.current(tx, identity)
    if area not in open_to(tx, engine, who.caller):
        raise Forbidden(f"This page is for {_IS_FOR[area]}.")
    return who
