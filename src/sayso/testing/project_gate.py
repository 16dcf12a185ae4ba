"""What the `sayso_gate` fixture gives a test."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Self, TypeVar

from sayso.harness.patience import until_idle
from sayso.kernel.model.principals import Kind
from sayso.node.runtime import Engine
from sayso.policy import clock
from sayso.project.gate import Gate
from sayso.server import listening
from sayso.testing import throwaway
from sayso.testing.actors import Actor, actor
from sayso.values import durations
from sayso.values.errors import ConfigError, Conflict, InvalidInput, NotFound, Unavailable, blaming
from sayso.values.reasons import ADMIN, INITIATOR, INVESTIGATOR
from sayso.wire.replies import Operation, Plan, Stage

Request = TypeVar("Request", Operation, Plan)


class ProjectGate:
    """What the `sayso_gate` fixture gives: a project on a throwaway database.

    It has the real tools and policy, and ready-made people. It notifies nobody and sweeps nothing,
    and its approvals need no passkey. The tools are not replaced: they reach whatever they are set
    up to reach. The project is loaded when the gate is first used, so a test can set the tools'
    environment variables before that.

    Outside pytest, write `with ProjectGate(config) as gate`.
    """

    def __init__(self, config: str | os.PathLike[str] = "sayso.toml") -> None:
        self._config = Path(config).absolute()
        self._stack: ExitStack | None = None
        self._skew_at_start = 0.0
        self._made: Counter[Kind] = Counter()
        self._staff: dict[tuple[str, str], Actor] = {}  # by tenant and name

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        return self

    def __exit__(self, *error: object) -> None:
        stack, self._stack = self._open_stack(), None
        stack.close()

    # Ready-made people

    @cached_property
    def agent(self) -> Actor:
        """An agent that acts for `initiator`. Both have every role that may call a tool."""
        reading = {
            role
            for rules in self._project.rules.values()
            for role in rules.reading_roles
            if not rules.verifier  # then results are read back on the caller's authority
        }
        roles = [*self._calling_roles, *reading]
        return self.new_agent(*roles, name="agent", acts_for=self.initiator)

    @cached_property
    def initiator(self) -> Actor:
        """The person for whom `agent` acts."""
        return self.new_person(*self._calling_roles, name="person")

    @cached_property
    def owner(self) -> Actor:
        """A person who owns every tool."""
        return self.new_person(*{tool.owner for tool in self._project.tools.values()}, name="owner")

    @cached_property
    def admin(self) -> Actor:
        """An administrator and investigator."""
        return self.new_person(ADMIN, INVESTIGATOR, name="admin")

    def new_person(self, *roles: str, name: str | None = None, tenant: str | None = None) -> Actor:
        """Add a person who has exactly these roles."""
        return self._add("person", roles, name, tenant)

    def new_agent(
        self,
        *roles: str,
        name: str | None = None,
        tenant: str | None = None,
        acts_for: Actor | None = None,
    ) -> Actor:
        """Add an agent that has exactly these roles.

        It acts for the person in `acts_for`, or else for a new person with the same roles.
        """
        person = acts_for or self.new_person(*roles, tenant=tenant)
        return self._add("agent", roles, name, tenant or person.me().tenant, person.name)

    def new_service(self, *roles: str, name: str | None = None, tenant: str | None = None) -> Actor:
        """Add a service. That may be the host or the guarded receiver that the project names."""
        return self._add("service", roles, name, tenant)

    def client(self, token: str) -> Actor:
        """The holder of this token. It is one that the gate has issued, such as a run's."""
        return actor(self._gate, token)

    # Deciding

    def approve(self, request: Request) -> Request:
        """Have enough reviewers approve an operation or a plan.

        They do so at every stage. Returns it then.
        """
        for role in self._open_seats(request, "approve"):
            reviewer = self._reviewer(request, role)
            decide = reviewer.approve_plan if isinstance(request, Plan) else reviewer.approve
            decide(request.id, request.digest)
        return self.get(request)

    def reject(self, request: Request, comment: str | None = None) -> Request:
        """Have a reviewer reject an operation or a plan. Returns it then."""
        reviewer = self._reviewer(request, self._open_seats(request, "reject")[0])
        decide = reviewer.reject_plan if isinstance(request, Plan) else reviewer.reject
        decide(request.id, request.digest, comment=comment)
        return self.get(request)

    def waits_for(self, request: Operation | Plan) -> list[str]:
        """A role for each approval that it still needs.

        They are in the order in which they are asked.
        """
        return [role for stage in self._stages(request) for role in stage.open_seats]

    def get(self, request: Request) -> Request:
        """An operation or a plan as it stands now."""
        reader = self._reader(request)
        return reader.get_plan(request.id) if isinstance(request, Plan) else reader.get(request.id)

    # Time

    @property
    def now(self) -> datetime:
        """The time on the gate's clock. That keeps running. Tools still see the real time."""
        skew = self._engine.store.skew_seconds if self._has_started else self._skew_at_start
        return datetime.fromtimestamp(time.time() + skew, self._zone)

    def advance(self, length: str | timedelta) -> None:
        """Move that clock on, as by `"2d"`. The gate then does what falls due."""
        if not isinstance(length, timedelta):
            with blaming("length"):
                length = timedelta(seconds=durations.seconds(length))
        self._move_clock(length.total_seconds())

    def set_clock(self, at: str | datetime) -> None:
        """Set that clock, as to `"2031-07-05 10:00"`.

        The time is in the policy's zone. Before anything else uses the gate, any time will do.
        After that it can only move forward.
        """
        with blaming("at"):
            moment = clock.timestamp(clock.moment(at), self._zone)
        self._move_clock(moment - self.now.timestamp())

    # The project's own code

    def module(self, file: str | None = None) -> ModuleType:
        """The gate's module for one of `toolsets`. If there is only one, `file` can be left out."""
        modules = self._project.modules
        if file is None and len(modules) == 1:
            (file,) = modules
        if file is None or file not in modules:
            names = ", ".join(modules) or "no Python file"
            raise NotFound(f"Name one of the project's `toolsets`. It has {names}.")
        return modules[file]

    @cached_property
    def url(self) -> str:
        """Where this gate serves HTTP and MCP.

        It does so on loopback, from the first time that this is read.
        """
        app, stack = self._gate.app, self._open_stack()
        listener = stack.enter_context(listening.bind("127.0.0.1", 0))
        stack.enter_context(listening.in_a_thread({listener.dup(): app}))
        return listening.url_of(listener)

    @cached_property
    def _project(self) -> throwaway.Throwaway:
        folder = self._open_stack().enter_context(tempfile.TemporaryDirectory(prefix="sayso-"))
        try:
            return throwaway.load(self._config, Path(folder, "sayso.db"))
        except ConfigError as error:
            # It names the file and the line. Sayso's own frames would only bury that.
            raise error.with_traceback(None) from None

    @cached_property
    def _gate(self) -> Gate:
        gate = Gate.__new__(Gate)
        gate._set_up(replace(self._project, skew_seconds=self._skew_at_start))
        self._open_stack().enter_context(gate)
        verifiers: dict[str, set[str]] = {}
        for rules in self._project.rules.values():
            if rules.verifier:
                verifiers.setdefault(rules.verifier, set()).update(rules.reading_roles)
        for name, roles in verifiers.items():
            gate.enrol(name, "service", roles=sorted(roles))
        return gate

    @property
    def _has_started(self) -> bool:
        return "_gate" in vars(self)

    @property
    def _engine(self) -> Engine:
        return self._gate._home()[1]

    @property
    def _zone(self) -> tzinfo:
        """The policy's. A project that has none at the top may have one in a window."""
        return next(filter(None, (it.local_zone for it in self._project.rules.values())), UTC)

    @cached_property
    def _calling_roles(self) -> list[str]:
        """Those that a permit names, except any that shuts its holder out of a tool altogether."""
        tools = self._project.rules.values()
        named = {role for rules in tools for role in rules.calling_roles}
        return sorted(named.difference(*(rules.barred_roles for rules in tools)))

    def _open_stack(self) -> ExitStack:
        if self._stack is None:
            raise Unavailable("This gate is not open. Use it in its test, or inside `with`.")
        return self._stack

    def _add(
        self,
        kind: Kind,
        roles: Sequence[str],
        name: str | None,
        tenant: str | None,
        person: str | None = None,
    ) -> Actor:
        self._made[kind] += 1
        name = name or f"{kind}-{self._made[kind]}"
        token = self._gate.enrol(
            name, kind, roles=sorted(set(roles)), owner=person, acts_for=person, tenant=tenant
        )
        added = self.client(token)
        if set(added.me().roles) != set(roles):  # enrolling leaves someone who exists as they are
            raise Conflict(f"{name} exists already, with other roles.", code="exists", field="name")
        return added

    def _member(self, tenant: str, name: str, *roles: str) -> Actor:
        """Someone who is added when first needed, and is the same person from then on."""
        if (tenant, name) not in self._staff:
            token = self._gate.enrol(name, "person", roles=roles, tenant=tenant)
            self._staff[tenant, name] = self.client(token)
        return self._staff[tenant, name]

    def _reader(self, request: Operation | Plan) -> Actor:
        return self._member(request.tenant, "test-investigator", INVESTIGATOR)

    def _reviewer(self, request: Operation | Plan, role: str) -> Actor:
        if role == INITIATOR:
            return self._member(request.tenant, request.initiator)
        voted = {each.approver for stage in self._stages(request) for each in stage.approvals}
        free = (f"{role}-reviewer-{number}" for number in range(1, len(voted) + 2))
        return self._member(request.tenant, next(it for it in free if it not in voted), role)

    def _stages(self, request: Operation | Plan) -> list[Stage]:
        reader = self._reader(request)
        review = reader.review_plan if isinstance(request, Plan) else reader.review
        return review(request.id).stages

    def _open_seats(self, request: Request, verdict: str) -> list[str]:
        """A test that approves what ran alone, or was refused, has not tested what it meant to."""
        if not (seats := self.waits_for(request)):
            told = self.get(request).summary
            raise Conflict(f"There is nothing to {verdict}. {told}", code="not_pending")
        return seats

    def _move_clock(self, seconds: float) -> None:
        if not self._has_started:
            self._skew_at_start += seconds
            return
        if seconds < 0:
            raise InvalidInput(
                f"The gate's clock is at {self.now:%Y-%m-%d %H:%M} and cannot go back. To start"
                " at an earlier time, call set_clock before anything else uses the gate."
            )
        self._gate._block(until_idle)  # or a write that is under way would lose its lease
        self._engine.store.skew_seconds += seconds
        self._gate._block(until_idle)
