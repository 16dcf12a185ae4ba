"""The event loop that gates are served on."""

import asyncio

from sayso.server.api import reading


def test_the_demo_answers_on_the_gates_own_loop_as_a_served_gate_does(shop, monkeypatch):
    read_token, loops = reading.bearer_token, set()

    def noting_the_loop(request):
        loops.add(asyncio.get_running_loop())
        return read_token(request)

    monkeypatch.setattr(reading, "bearer_token", noting_the_loop)
    assert shop.refund("10.00", wait=60).state == "succeeded"
    assert loops == {shop.gate._home()[0]}
