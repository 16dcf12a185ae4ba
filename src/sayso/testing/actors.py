"""Clients for a test. They say in the log what became of each request."""

import logging

from sayso.client.blocking import Client
from sayso.harness.patience import Patient
from sayso.project.gate import Gate
from sayso.values.errors import SaysoError
from sayso.wire.replies import Operation, Plan
from sayso.wire.routes import In, Out, Route

# pytest shows this under a test that fails, where a state alone would not say why.
_log = logging.getLogger("sayso.testing")
_log.setLevel(logging.INFO)


class Actor(Client):
    """A person, an agent or a service in a test: a `sayso.Client` that knows whose it is.

    Each request returns once the gate has nothing left to do, unless it is made with `wait=0`.
    """

    name: str
    """The principal's name."""
    token: str
    """The bearer token, for code that makes its own client."""

    def __repr__(self) -> str:
        return f"<Actor {self.name}>"


def actor(gate: Gate, token: str) -> Actor:
    made = Actor._over(_Telling(gate, token, blocks=True))
    made.name, made.token = made.me().name, token
    return made


class _Telling(Patient):
    async def send(self, route: Route[In, Out], request: In) -> Out:
        try:
            reply = await super().send(route, request)
        except SaysoError as error:
            raise error.with_traceback(None) from None  # the gate's frames would bury the message
        if isinstance(reply, Operation | Plan) and route.method != "GET":
            _log.info(
                "%s: %s", reply.tool if isinstance(reply, Operation) else "Plan", reply.summary
            )
        return reply
