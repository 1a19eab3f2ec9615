"""Run by `nox -s backends`, which installs Rotel. It is a collector that shares no code with OpenTelemetry's Python."""

from importlib.resources import files

import pytest

from backends.servers import eventually, free_port, serving
from collector import attributes
from support import bash, run_python

APP = """
import asyncio
import hookspan
from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

class PolicyServerDown(Exception):
    pass

async def guard(payload, call_id, context):
    raise PolicyServerDown

async def main():
    options = ClaudeAgentOptions(allowed_tools=["Bash"], hooks={"PreToolUse": [HookMatcher(hooks=[guard])]})
    keywords = {"attributes": {"tenant": "acme"}, "metric_attributes": ["tenant"]}
    async with hookspan.TracedClient(options, **keywords) as client:
        await client.query("go!")
        async for _ in client.receive_response():
            pass

telemetry = hookspan.configure()
asyncio.run(main())
assert telemetry.flush(60)
"""


@pytest.fixture
def rotel(tmp_path, collector):
    """Its endpoint for each protocol. It forwards to `collector`."""
    ports = {"http/protobuf": free_port(), "grpc": free_port()}
    command = [
        str(files("rotel") / "rotel-agent"),
        "start",
        f"--otlp-http-endpoint=127.0.0.1:{ports['http/protobuf']}",
        f"--otlp-grpc-endpoint=127.0.0.1:{ports['grpc']}",
        f"--otlp-exporter-endpoint={collector.url}",
        "--otlp-exporter-protocol=http",
    ]
    with serving(command, port=ports["http/protobuf"], home=tmp_path) as http:
        eventually(lambda: http.get("/").status_code)
        yield {protocol: f"http://127.0.0.1:{port}" for protocol, port in ports.items()}


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_run_passes_through_rotel_with_a_zero_before_its_failure(stage, collector, rotel, protocol, monkeypatch):
    stage.model.script["go!"] = [bash("echo hi")]
    monkeypatch.chdir(stage.workspace)
    otlp = {"OTEL_EXPORTER_OTLP_ENDPOINT": rotel[protocol], "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    done = run_python(APP, **stage.box.env | otlp)
    assert done.returncode == 0, done.stderr

    def failures():
        metrics = [metric for metric in collector.metrics if metric.name == "hookspan.guard.failures"]
        points = [point for metric in metrics for point in metric.sum.data_points]
        points.sort(key=lambda point: point.time_unix_nano)
        wanted = {"error.type": "PolicyServerDown", "tenant": "acme"}
        return [point.as_int for point in points if wanted.items() <= attributes(point).items()]

    eventually(lambda: len(collector.spans) >= 5 and {0, 1} <= set(failures()))
    assert (failures()[0], failures()[-1]) == (0, 1)
    kinds = sorted(span.name.split()[0] for span in collector.spans)
    assert kinds == ["chat", "chat", "execute_tool", "hook", "invoke_agent"]
    (call,) = [span for span in collector.spans if span.name == "execute_tool Bash"]
    assert "echo hi" in attributes(call)["gen_ai.tool.call.arguments"]
    assert {"hookspan.cost", "hookspan.cache.tokens", "gen_ai.client.token.usage"} <= collector.metric_names
