"""The halts in force, and what one person may halt, lift and accept."""

from typing import NamedTuple

from sayso.controls import accepting, halting
from sayso.db.base import Tx
from sayso.identity import areas
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.queries.oversight import halt_page, oversight_sql
from sayso.wire import replies


class ToolsPage(NamedTuple):
    halts: list[halt_page.Summary]
    may_halt_everything: bool
    tools: list[str]  # those that they may halt
    agents: list[str]
    tenants: list[str]  # empty unless there is a choice
    may_accept: list[str]
    grounds: dict[str, replies.Acceptance | None]  # by tool, where they may read them


def show(tx: Tx, engine: Engine, identity: Identity) -> ToolsPage:
    who = areas.enter(tx, engine, identity, "tools")
    actor = who.caller
    tools = list(engine.tools) if actor.is_admin else areas.owned_tools(engine, actor)
    tenants = oversight_sql.tenants(tx) if tools and actor.tenant == engine.home else []
    owner = None if actor.is_admin else actor.name
    halts = halting.visible_halts(tx, engine, actor)
    return ToolsPage(
        [halt_page.summary(tx, engine, who, it) for it in halts],
        actor.is_admin,
        tools,
        oversight_sql.agents(tx, actor.tenant, owner),
        tenants if len(tenants) > 1 else [],
        [t.name for t in engine.tools.values() if accepting.may_accept(engine, actor, t.owner)],
        {
            name: accepting.accepted_on(tx, engine, tool)
            for name, tool in engine.tools.items()
            if accepting.may_inspect(engine, actor, tool)
        },
    )
