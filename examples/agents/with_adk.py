"""A Google ADK agent whose refund waits for a person. The model is scripted."""

import shop
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from sayso.adapters.adk import Gated

turns = iter([types.Part.from_function_call(name="refund", args=shop.CALL), "The refund is made."])


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=types.ModelContent(next(turns)))


model = Scripted(model="scripted")

gated = Gated()
refund = gated.write(shop.refund, currency="USD", readback=shop.saved_refunds)
agent = LlmAgent(name="support", model=model, tools=[refund])
sessions = InMemorySessionService()
runner = Runner(app_name="shop", agent=agent, session_service=sessions, auto_create_session=True)

with shop.embedded(gated) as reviewer, gated.run("ticket-1", request=shop.REQUEST):
    session = {"user_id": "clerk", "session_id": "ticket-1"}
    events = list(runner.run(new_message=types.UserContent(shop.REQUEST), **session))
    shop.approve(reviewer, gated.waiting(events))
    events = list(runner.run(new_message=gated.wake(events), **session))
    print("Agent:", events[-1].content.parts[0].text)
