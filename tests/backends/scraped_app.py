"""An application that Prometheus scrapes, set up as examples/monitoring/README.md says.

Each line of its input is a prompt, which also chooses what is broken. It answers each with a line.
"""

import asyncio
import sys
from contextlib import suppress

from claude_agent_sdk import ClaudeAgentOptions, CLINotFoundError, HookMatcher
from opentelemetry import metrics
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import start_http_server

import hookspan

BROKEN = {
    "dead server": {"mcp_servers": {"tickets": {"command": "false"}}},
    "no binary": {"cli_path": "no-such-claude"},
}


class PolicyServerDown(Exception):
    pass


async def guard(payload, call_id, context):
    if payload["tool_input"].get("command") == "echo unguarded":
        raise PolicyServerDown
    if payload["tool_input"].get("command") == "echo forbidden":
        answer = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "No."}
        return {"hookSpecificOutput": answer}
    return {}


async def run(prompt):
    options = ClaudeAgentOptions(
        allowed_tools=["Bash", "Agent"], hooks={"PreToolUse": [HookMatcher(hooks=[guard])]}, **BROKEN.get(prompt, {})
    )
    with suppress(CLINotFoundError):
        async with hookspan.TracedClient(
            options, attributes={"tenant": "acme"}, metric_attributes=["tenant"]
        ) as client:
            await client.query(prompt)
            async for _ in client.receive_response():
                pass


if __name__ == "__main__":
    metrics.set_meter_provider(MeterProvider([PrometheusMetricReader()]))
    start_http_server(int(sys.argv[1]), addr="127.0.0.1")
    telemetry = hookspan.configure()
    for line in sys.stdin:
        asyncio.run(run(line.strip()))
        telemetry.flush(30)
        print("done", flush=True)
