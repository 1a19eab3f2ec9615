"""A chat service with a long-lived agent per user. Run it with `uvicorn service:create_app --factory`."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import replace

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, ResultMessage
from fastapi import FastAPI
from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.context import Context
from pydantic import BaseModel

import hookspan


class Question(BaseModel):
    user: str  # A real service takes this from its authentication.
    text: str


class Feedback(BaseModel):
    trace_id: str
    helpful: bool


async def no_rm(payload, call_id, context):
    if "rm " not in payload["tool_input"].get("command", ""):
        return {}
    verdict = {"permissionDecision": "deny", "permissionDecisionReason": "Nothing may be deleted."}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}


def create_app(options=None, tracer_provider=None):
    telemetry = None if tracer_provider else hookspan.configure(service_name="support-bot")
    provider = tracer_provider or telemetry.tracer_provider
    tracer = provider.get_tracer("service")
    options = replace(options or ClaudeAgentOptions(), hooks={"PreToolUse": [HookMatcher("Bash", [no_rm])]})
    clients, locks, costs = {}, defaultdict(asyncio.Lock), defaultdict(float)

    @asynccontextmanager
    async def lifespan(app):
        yield
        for client in clients.values():
            await client.disconnect()
        if telemetry:  # uvicorn dies by its signal after this, and so runs no exit handlers.
            await asyncio.to_thread(telemetry.shutdown)

    app = FastAPI(lifespan=lifespan)

    @app.post("/ask")
    async def ask(question: Question):
        user = question.user
        async with locks[user]:
            if user not in clients:
                client = hookspan.TracedClient(options, agent_name="support-bot", tracer_provider=provider)
                await client.connect()
                clients[user] = client
            request = trace.get_current_span()
            # Phoenix previews a session from its root spans. So the turn is made a root, and the request points to it.
            token = otel_context.attach(Context())
            try:
                with hookspan.context(user_id=user, session_id=f"chat-{user}"):
                    await clients[user].query(question.text)
            finally:
                otel_context.detach(token)
            results = [
                message async for message in clients[user].receive_response() if isinstance(message, ResultMessage)
            ]
        turn = hookspan.turn_of(results[-1])
        request.set_attribute("agent.trace_id", turn.trace_id)
        costs[user] += turn.cost_usd or 0
        return {"answer": results[-1].result, "trace_id": turn.trace_id}

    @app.get("/cost/{user}")
    async def cost(user: str):
        return {"usd": costs.get(user, 0)}

    @app.post("/feedback")
    async def feedback(feedback: Feedback):
        tracer.start_span(
            "feedback", attributes={"agent.trace_id": feedback.trace_id, "helpful": feedback.helpful}
        ).end()
        # Feedback is given once, so its sender learns whether the backend has it.
        return {"recorded": await asyncio.to_thread(telemetry.flush, 5) if telemetry else None}

    return app
