"""The same client, for code without an event loop."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sayso.client.asynchronous import AsyncClient
from sayso.client.transports import Http, Transport

P = ParamSpec("P")
T = TypeVar("T")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that blocks instead of suspending."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking transport suspended")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    def run(self: "Client", /, *args: P.args, **keywords: P.kwargs) -> T:
        return finish(method(self._client, *args, **keywords))

    functools.update_wrapper(run, method)
    return run


class Client:
    """`AsyncClient`, blocking. One client may serve several threads."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 90
    ) -> None:
        self._client = AsyncClient._over(Http(url, token, timeout, blocks=True))

    @classmethod
    def _over(cls, transport: Transport) -> Self:
        client = cls.__new__(cls)
        client._client = AsyncClient._over(transport)
        return client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    close = _blocking(AsyncClient.close)
    call = _blocking(AsyncClient.call)
    get = _blocking(AsyncClient.get)
    operations = _blocking(AsyncClient.operations)
    review = _blocking(AsyncClient.review)
    approve = _blocking(AsyncClient.approve)
    reject = _blocking(AsyncClient.reject)
    withdraw = _blocking(AsyncClient.withdraw)
    edit = _blocking(AsyncClient.edit)
    cancel = _blocking(AsyncClient.cancel)
    take_over = _blocking(AsyncClient.take_over)
    recheck = _blocking(AsyncClient.recheck)
    resolve = _blocking(AsyncClient.resolve)
    undo = _blocking(AsyncClient.undo)
    propose_plan = _blocking(AsyncClient.propose_plan)
    get_plan = _blocking(AsyncClient.get_plan)
    review_plan = _blocking(AsyncClient.review_plan)
    approve_plan = _blocking(AsyncClient.approve_plan)
    reject_plan = _blocking(AsyncClient.reject_plan)
    withdraw_plan = _blocking(AsyncClient.withdraw_plan)
    cancel_plan = _blocking(AsyncClient.cancel_plan)
    open_run = _blocking(AsyncClient.open_run)
    get_run = _blocking(AsyncClient.get_run)
    add_message = _blocking(AsyncClient.add_message)
    close_run = _blocking(AsyncClient.close_run)
    grant = _blocking(AsyncClient.grant)
    exchange = _blocking(AsyncClient.exchange)
    grants = _blocking(AsyncClient.grants)
    revoke_grant = _blocking(AsyncClient.revoke_grant)
    tools = _blocking(AsyncClient.tools)
    accept_build = _blocking(AsyncClient.accept_build)
    outstanding = _blocking(AsyncClient.outstanding)
    submit_release = _blocking(AsyncClient.submit_release)
    acceptance = _blocking(AsyncClient.acceptance)
    halts = _blocking(AsyncClient.halts)
    halt = _blocking(AsyncClient.halt)
    resume = _blocking(AsyncClient.resume)
    reconciliation = _blocking(AsyncClient.reconciliation)
    end_reconciliation = _blocking(AsyncClient.end_reconciliation)
    audit = _blocking(AsyncClient.audit)
    audit_keys = _blocking(AsyncClient.audit_keys)
    audit_checkpoint = _blocking(AsyncClient.audit_checkpoint)
    audit_lines = _blocking(AsyncClient.audit_lines)
    receipt = _blocking(AsyncClient.receipt)
    statement = _blocking(AsyncClient.statement)
    sweep = _blocking(AsyncClient.sweep)
    get_sweep = _blocking(AsyncClient.get_sweep)
    findings = _blocking(AsyncClient.findings)
    explain = _blocking(AsyncClient.explain)
    observe = _blocking(AsyncClient.observe)
    observed = _blocking(AsyncClient.observed)
    me = _blocking(AsyncClient.me)
    principals = _blocking(AsyncClient.principals)
    add_principal = _blocking(AsyncClient.add_principal)
    add_role = _blocking(AsyncClient.add_role)
    remove_role = _blocking(AsyncClient.remove_role)
    disable = _blocking(AsyncClient.disable)
    enable = _blocking(AsyncClient.enable)
    confirm = _blocking(AsyncClient.confirm)
    add_deputy = _blocking(AsyncClient.add_deputy)
    deputies = _blocking(AsyncClient.deputies)
    revoke_deputy = _blocking(AsyncClient.revoke_deputy)
    passkeys = _blocking(AsyncClient.passkeys)
    remove_passkey = _blocking(AsyncClient.remove_passkey)
    tokens = _blocking(AsyncClient.tokens)
    issue_token = _blocking(AsyncClient.issue_token)
    rotate_token = _blocking(AsyncClient.rotate_token)
    revoke_token = _blocking(AsyncClient.revoke_token)
    invite = _blocking(AsyncClient.invite)
    join = _blocking(AsyncClient.join)
