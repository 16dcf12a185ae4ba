"""What is peculiar to one framework: its blocking interface, its own approvals, its traps."""

import asyncio

import agents
import pydantic
import pydantic_ai
import pytest
from google.adk.agents import LlmAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool
from google.genai import types
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

import sayso
from sayso.adapters import StillWaiting
from tests.adapters.drivers import adk, langchain, openai_agents
from tests.adapters.drivers import pydantic_ai as pydantic_driver
from tests.adapters.harness import Call, refund
from tests.adapters.test_wrapping import embedded

pytestmark = pytest.mark.slow


def only(*names):
    return pytest.mark.parametrize("framework", names, indirect=True)


def approve(shop, waiting):
    for each in waiting:
        shop.approve(shop["reviewer"].get(each.operation), wait=60)


@only("langchain")
def test_a_blocking_graph_with_a_tool_node_pauses_inside_its_run(shop, agent):
    gated = agent(host=shop.tokens["host"]).gated
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(gated.tools("issue_refund")))
    graph = graph.add_edge(START, "tools").compile(InMemorySaver())
    calls = [refund("small", "40.00"), refund("large", "200.00", "5002"), refund("bad", "-1")]
    asked = AIMessage("", tool_calls=[{"id": i, "name": n, "args": a} for i, n, a in calls])
    with gated.run("thread") as run:
        waiting = gated.waiting(graph.invoke({"messages": [asked]}, langchain.CONFIG))
        assert gated.waiting(graph.get_state(langchain.CONFIG)) == waiting
        approve(shop, waiting)
        results = graph.invoke(None, langchain.CONFIG)["messages"][1:]
    assert [each.status for each in results] == ["success", "success", "error"]
    assert (shop["reviewer"].get(waiting[0].operation).run, shop.requests()) == (run.id, 2)


@only("langchain")
def test_outside_a_graph_a_langchain_tool_says_that_it_waits(shop, agent):
    (issue_refund,) = agent().gated.tools("issue_refund")
    assert '"state": "pending"' in issue_refund.invoke(refund("a", "200.00").arguments)
    assert shop.requests() == 0


@only("adk")
@pytest.mark.parametrize("resumable", [False, True])
def test_adks_blocking_runner_stays_in_the_run_and_a_no_in_adk_decides_nothing(
    shop, agent, resumable
):
    it = agent([refund("a", "200.00")], host=shop.tokens["host"])
    config = ResumabilityConfig(is_resumable=resumable)
    runner = InMemoryRunner(app=App(name="shop", root_agent=it.agent(), resumability_config=config))
    runner.auto_create_session = True
    with it.gated.run("thread"):
        events = list(runner.run(new_message=types.UserContent("Help."), **adk.WHERE))
        no = it.gated.wake(events)
        no.parts[0].function_response.response["confirmed"] = False
        with pytest.raises(StillWaiting):
            list(runner.run(new_message=no, **adk.WHERE))
        approve(shop, it.gated.waiting(events))
        events += runner.run(new_message=no, **adk.WHERE)
    assert ([told["state"] for _, told in it.heard], shop.requests()) == (["succeeded"], 1)
    with pytest.raises(sayso.ConfigError, match="No call in these events waits"):
        it.gated.wake(events)


@only("openai_agents")
def test_the_blocking_openai_runner_resumes_the_same_state_after_an_early_approval(shop, agent):
    it = agent([refund("a", "200.00")])
    worker = it.agent()

    def blocking():
        result = agents.Runner.run_sync(worker, "Help.")
        saved = result.to_state().to_string()
        state = result.to_state()
        state.approve(result.interruptions[0], always_approve=True)
        with pytest.raises(StillWaiting):
            agents.Runner.run_sync(worker, state)
        approve(shop, it.gated.waiting(result))
        state = asyncio.run(agents.RunState.from_string(worker, saved))
        return agents.Runner.run_sync(worker, it.gated.wake(state)).final_output

    assert (asyncio.run(asyncio.to_thread(blocking)), shop.requests()) == ("Finished.", 1)


@only("openai_agents", "pydantic_ai")
@pytest.mark.parametrize("text", ['{"order_id": "50', "[1]", '{"amount": NaN}'])
def test_arguments_that_are_no_json_object_come_back_to_the_model(shop, agent, text):
    it = agent([Call("bad", "issue_refund", text)])
    outcome = it.start()
    if outcome.waiting:  # the OpenAI SDK interrupts for these before it asks the tool
        assert [each.state for each in outcome.waiting] == ["invalid"]
        outcome = it.resume()
    assert (outcome("bad")["state"] in (None, "invalid"), shop.requests()) == (True, 0)


@only("pydantic_ai")
def test_override_args_changes_nothing_and_the_history_still_resumes(shop, agent):
    it = agent([refund("a", "200.00")])
    waiting = it.start().waiting
    smaller = pydantic_ai.ToolApproved(override_args=refund("a", "40.00").arguments)
    results = pydantic_ai.DeferredToolResults(approvals={"a": smaller})
    with pytest.raises(sayso.InvalidInput, match="override_args"):
        asyncio.run(it.run(message_history=it.history(), deferred_tool_results=results))
    assert shop.requests() == 0
    approve(shop, waiting)
    assert (it.resume().states, [row[1] for row in shop.refunds()]) == (
        [("a", "succeeded")],
        [20000],
    )


@only("adk", "openai_agents", "pydantic_ai")
def test_waking_leaves_the_applications_own_approvals_alone(framework, shop, agent):
    def wipe() -> None:
        """Wipe it all."""
        wiped.append(True)

    wiped, it = [], agent([refund("a", "200.00"), Call("own", "wipe", {})])
    own = {
        adk: lambda: FunctionTool(wipe, require_confirmation=True),
        openai_agents: lambda: agents.function_tool(wipe, needs_approval=True),
        pydantic_driver: lambda: pydantic_ai.Tool(wipe, requires_approval=True),
    }
    it.tools.append(own[framework]())
    (waiting,) = it.start().waiting
    approve(shop, [waiting])
    if framework is pydantic_driver:
        assert it.gated.wake(it.history()).approvals == {"a": True}
    else:
        it.resume()
    assert (wiped, shop.requests()) == ([], 1)


class Mail(pydantic.BaseModel):
    to: str = pydantic.Field(pattern="@example.com$", description="The address.")
    copies: int = 1


def test_a_langchain_tool_keeps_its_name_schema_and_settings(tmp_path):
    sent = []

    @tool("mail", args_schema=Mail, return_direct=True, description="Send a mail.")
    def send(to, copies):
        sent.append((to, copies))

    class Ping(BaseTool):
        name: str = "ping"
        description: str = "Ping."

        def _run(self, host: str, run_manager=None) -> str:
            return f"{host} is up"

    gated = langchain.Gated()
    mail, ping = gated.write(send, blind=True), gated.read(Ping())
    assert (mail.name, mail.description, mail.return_direct) == ("mail", "Send a mail.", True)
    assert mail.args["to"]["description"] == "The address."
    with embedded(gated, tmp_path, {"mail": {"review": "never"}, "ping": {}}):
        assert "should match pattern" in mail.invoke({"to": "eve@evil.example"})
        mail.invoke({"to": "cy@example.com"})
        assert "shop is up" in ping.invoke({"host": "shop"})
    assert sent == [("cy@example.com", 1)]


def note(text: str) -> None:
    """Add a note.

    Args:
        text: What it says.
    """


def test_descriptions_of_arguments_in_a_docstring_reach_the_model():
    schemas = (
        openai_agents.Gated().write(note, blind=True).params_json_schema,
        pydantic_driver.Gated().write(note, blind=True).tool_def.parameters_json_schema,
    )
    assert [it["properties"]["text"]["description"] for it in schemas] == ["What it says."] * 2


def test_a_check_that_the_gate_would_drop_is_refused():
    class Checked(pydantic.BaseModel):
        text: str
        _check = pydantic.field_validator("text")(lambda text: text)

    guardrail = agents.tool_input_guardrail(lambda data: None)
    checked = [
        (langchain, tool(note, args_schema=Checked)),
        (langchain, tool(note, response_format="content_and_artifact")),
        (openai_agents, agents.function_tool(note, tool_input_guardrails=[guardrail])),
        (openai_agents, agents.Agent("helper").as_tool("helper", "Help.")),
        (pydantic_driver, pydantic_ai.Tool(note, args_validator=lambda ctx, text: None)),
        (adk, AgentTool(LlmAgent(name="helper"))),
    ]
    for framework, own in checked:
        with pytest.raises(sayso.ConfigError, match="which the gate would not apply"):
            framework.Gated().write(own, blind=True)
