"""An OpenAI Agents SDK agent whose refund waits for a person. The model is scripted."""

import asyncio

import shop
from agents import Agent, Runner, RunState, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from sayso.adapters.openai_agents import Gated

set_tracing_disabled(True)
call = function_call("refund", shop.CALL, call_id="call-1")
model = ScriptedModel([[call], [assistant_message("The refund is made.")]])

gated = Gated()
refund = gated.write(shop.refund, currency="USD", readback=shop.saved_refunds)
agent = Agent("support", model=model, tools=[refund])


async def main(reviewer):
    async with gated.run("ticket-1", request=shop.REQUEST):
        result = await Runner.run(agent, shop.REQUEST)
        saved = result.to_state().to_string()
        shop.approve(reviewer, await gated.waiting_async(result))
        state = await RunState.from_string(agent, saved)
        result = await Runner.run(agent, await gated.wake_async(state))
        print("Agent:", result.final_output)


with shop.embedded(gated) as reviewer:
    asyncio.run(main(reviewer))
