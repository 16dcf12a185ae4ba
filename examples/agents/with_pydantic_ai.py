"""A Pydantic AI agent whose refund waits for a person. The model is scripted."""

import shop
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sayso.adapters.pydantic_ai import Gated

turns = iter([ToolCallPart("refund", shop.CALL), TextPart("The refund is made.")])
model = FunctionModel(lambda messages, info: ModelResponse([next(turns)]))

gated = Gated()
refund = gated.write(shop.refund, currency="USD", readback=shop.saved_refunds)
agent = Agent(model, tools=[refund], output_type=[str, DeferredToolRequests])

with shop.embedded(gated) as reviewer, gated.run("ticket-1", request=shop.REQUEST):
    result = agent.run_sync(shop.REQUEST)
    history = result.all_messages()
    shop.approve(reviewer, gated.waiting(result))
    result = agent.run_sync(message_history=history, deferred_tool_results=gated.wake(history))
    print("Agent:", result.output)
