import pytest

from tests.server.mcp.support import OLDER, TASKS, Wire
from tests.support.programs import eventually


@pytest.fixture
def agent(demo):
    return Wire(demo.url, demo.tokens["agent"], wait=300, capabilities=TASKS)


def named(task):
    return {"taskId": task["taskId"]}


def ended(agent, task):
    eventually(lambda: agent.ask("tasks/get", named(task))["status"] != "working")
    return agent.ask("tasks/get", named(task))


def test_a_waiting_call_is_a_task_that_ends_with_its_result(demo, order, agent):
    task = agent.result("issue_refund", order.refund("400.00"))
    (stored,) = order.operations()
    assert (task["resultType"], task["taskId"], task["status"]) == ("task", stored.id, "working")
    assert agent.result("issue_refund", order.refund("400.00"))["taskId"] == stored.id
    demo.approve(stored)
    end = ended(agent, task)
    assert (end["status"], end["result"]["structuredContent"]["state"]) == (
        "completed",
        "succeeded",
    )
    agent.ask("tasks/cancel", named(task))  # too late, which is no error
    assert (ended(agent, task)["status"], order.paid()) == ("completed", [40_000])


def test_a_rejection_completes_it_with_a_tool_error(demo, order, agent):
    task = agent.result("issue_refund", order.refund("400.00"))
    demo["reviewer"].reject(task["taskId"], order.operations()[0].digest)
    end = ended(agent, task)
    assert (end["status"], end["result"]["isError"], order.paid()) == ("completed", True, [])


def test_cancelling_withdraws_the_request(order, agent):
    task = agent.result("issue_refund", order.refund("400.00"))
    assert agent.ask("tasks/cancel", named(task))["resultType"] == "complete"
    end = ended(agent, task)
    assert (end["status"], end["resultType"]) == ("cancelled", "complete")
    assert ([each.state for each in order.operations()], order.paid()) == (["refused"], [])


def test_an_accepted_elicitation_approves_nothing(demo, order, agent):
    task = agent.result("issue_refund", order.refund("400.00"))
    yes = {"inputResponses": {"approval": {"action": "accept", "content": {"approved": True}}}}
    for who in (agent, Wire(demo.url, demo.tokens["reviewer"], capabilities=TASKS)):
        assert who.ask("tasks/update", named(task) | yes)["resultType"] == "complete"
    assert ([each.state for each in order.operations()], order.paid()) == (["pending"], [])


@pytest.mark.parametrize("method", ["tasks/get", "tasks/update", "tasks/cancel"])
def test_a_task_is_hidden_from_strangers(demo, order, agent, method):
    task = agent.result("issue_refund", order.refund("400.00"))
    stranger = Wire(demo.url, demo.tokens["other-agent"], capabilities=TASKS)
    assert stranger.post(method, named(task)).json()["error"]["code"] == -32602
    assert order.operations()[0].state == "pending"


def test_the_older_revision_never_gets_one(demo, order):
    meta = {"io.modelcontextprotocol/clientCapabilities": TASKS}
    call = {"name": "issue_refund", "arguments": order.refund("400.00"), "_meta": meta, "task": {}}
    result = Wire(demo.url, demo.tokens["agent"], OLDER).ask("tools/call", call)
    assert result["structuredContent"]["state"] == "pending"
