"""A LangChain agent whose refund waits for a person. The model is scripted."""

import shop
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from sayso.adapters.langchain import Gated


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


call = AIMessage("", tool_calls=[{"id": "call-1", "name": "refund", "args": shop.CALL}])
model = Scripted(messages=iter([call, "The refund is made."]))

gated = Gated()
refund = gated.write(shop.refund, currency="USD", readback=shop.saved_refunds)
agent = create_agent(model, [refund], checkpointer=InMemorySaver())

with shop.embedded(gated) as reviewer, gated.run("ticket-1", request=shop.REQUEST):
    config = {"configurable": {"thread_id": "ticket-1"}}
    result = agent.invoke({"messages": [shop.REQUEST]}, config)
    shop.approve(reviewer, gated.waiting(result))
    result = agent.invoke(None, config)
    print("Agent:", result["messages"][-1].content)
