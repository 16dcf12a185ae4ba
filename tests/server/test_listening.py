"""The event loop that gates are served on."""

import asyncio
import os
import sys

from sayso.server import listening
from sayso.server.api import reading


def test_a_program_that_the_gate_starts_gets_none_of_its_open_files(tmp_path):
    secret, seen = tmp_path / "secret", []
    secret.write_text("for the gate alone")

    async def start(descriptor):
        code = f"import os; print(os.read({descriptor}, 99))"
        pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
        program = await asyncio.create_subprocess_exec(sys.executable, "-c", code, **pipes)
        seen.extend(await program.communicate())

    with secret.open() as file:
        os.set_inheritable(file.fileno(), True)  # as when a shell has opened it for the gate
        listening.run(start(file.fileno()))
    assert (seen[0], b"Bad file descriptor" in seen[1]) == (b"", True)


def test_the_demo_answers_on_the_gates_own_loop_as_a_served_gate_does(shop, monkeypatch):
    read_token, loops = reading.bearer_token, set()

    def noting_the_loop(request):
        loops.add(asyncio.get_running_loop())
        return read_token(request)

    monkeypatch.setattr(reading, "bearer_token", noting_the_loop)
    assert shop.refund("10.00", wait=60).state == "succeeded"
    assert loops == {shop.gate._home()[0]}
