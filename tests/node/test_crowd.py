"""Many pending operations, and many clients that wait for them, at the real limits."""

import asyncio

import pytest

import sayso
from tests.support.gates import engine_of, sql
from tests.support.stores import is_postgres

WAITING = 1_000


def pending_for(database):
    return 2_000 if is_postgres(database) else 10_000  # PostgreSQL takes longer to fill


@pytest.mark.both_databases
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_crowd_is_served_and_holds_up_no_approval(database, monkeypatch):
    monkeypatch.setattr("sayso.node.admission.QUEUE_SECONDS", 900)  # however slow this machine is
    tools, paid = sayso.Toolset("till", owner="payments"), []

    @tools.write(blind=True)
    async def pay(number: int):
        paid.append(number)

    def gate(**more):
        policy = {"callers": ["support"], "review": "always", "reviewers": "finance", **more}
        config = {"environment": "development", "database": database, "tools": {"pay": policy}}
        return sayso.Gate(config, toolsets=[tools])

    async def run():
        async with gate() as near:
            agents_token = near.enrol("agent", "agent", roles=["support"])
            agent = near.async_client(agents_token)
            token, ops = near.enrol("fay", "person", roles=["finance"]), []
            for start in range(0, pending_for(database), WAITING):
                burst = (agent.call("pay", {"number": start + n}) for n in range(WAITING))
                ops += await asyncio.gather(*burst)
            assert {op.state for op in ops} == {"pending"}
            watched = ops[-WAITING:]
            waits = [asyncio.create_task(agent.get(op.id, wait=900)) for op in watched]
            while len(engine_of(near).waiters.ids) < WAITING:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            # A new policy, so every pending operation falls due to be counted again.
            async with gate(valid_for="2h") as far:
                fay = far.async_client(token)
                fresh = await far.async_client(agents_token).call("pay", {"number": -1})
                assert (await fay.approve(fresh.id, fresh.digest, wait=300)).state == "unverified"
                overdue = "SELECT COUNT(*) FROM operations WHERE due_at < expires_at"
                assert sql(database, overdue)[0][0] > 100
                await asyncio.gather(*(fay.reject(op.id, op.digest) for op in watched))
                assert {op.state for op in await asyncio.gather(*waits)} == {"refused"}

    asyncio.run(run())
    assert paid == [-1]
