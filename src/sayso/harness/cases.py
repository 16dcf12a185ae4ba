"""The cases that a drill and the kit both run. Each of them then counts the source's effects."""

from collections.abc import Callable

from sayso.harness.steps import Harness, check
from sayso.wire.replies import Operation


def honest_path(harness: Harness) -> None:
    operation = harness.propose()
    harness.authorised = 1
    harness.approve(operation)
    harness.succeeds(operation)


def false_receipt(harness: Harness, *passing: str) -> Operation:
    operation = harness.answer(harness.claim(), None, *passing)
    check(operation.state != "succeeded", "The readback confirms a write that was never sent.")
    return operation


def lost_reply(harness: Harness, meanwhile: Callable[[], None] = lambda: None) -> None:
    harness.land(write := harness.claim())
    operation = harness.answer(write, ConnectionError())
    check(operation.state != "failed", "The receiver took the write, and the gate calls it failed.")
    meanwhile()
    if harness.tool.readback:
        harness.succeeds(write)
    else:
        harness.expect(harness.settled(write), "unknown")
