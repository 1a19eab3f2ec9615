import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from collector import attributes
from hookspan.store.spans import SpanStore
from support import bash, run_python
from warm import run_warm

ONE_SPAN = """
import os, hookspan
from opentelemetry import metrics, trace
{}
trace.get_tracer("app").start_span("read " + os.path.expanduser("~/a")).end()
metrics.get_meter("app").create_counter("reads").add(1)
"""


def run(set_up="hookspan.configure()", **env):
    done = run_warm(ONE_SPAN.format(set_up), **env)
    assert done.returncode == 0, done.stderr
    return done


def stored():
    return [span.name for span in SpanStore().trace()]


def test_the_standard_variables_are_enough_and_exit_flushes(collector):
    variables = {
        "EXPORTER_OTLP_ENDPOINT": collector.url,
        "EXPORTER_OTLP_HEADERS": "x-team=blue",
        "SERVICE_NAME": "shop",
    }
    done = run(**{f"OTEL_{name}": value for name, value in variables.items()})
    assert [span.name for span in collector.spans] == ["read ~/a"]
    assert attributes(collector.resources[0].resource)["service.name"] == "shop"
    assert "reads" in collector.metric_names
    assert {request.headers["x-team"] for request in collector.requests} == {"blue"}
    assert (done.stderr, stored()) == ("", [])


def test_arguments_win_and_a_second_call_adds_nothing(collector):
    call = f"hookspan.configure(service_name='bot', endpoint='{collector.url}/v1/traces', headers={{'X-Team': 'red'}})"
    run(f"assert {call} is {call} is hookspan.configure()", OTEL_SERVICE_NAME="shop")
    (request,) = collector.requests
    assert (request.path, request.headers["x-team"], len(collector.spans)) == ("/v1/traces", "red", 1)
    assert attributes(collector.resources[0].resource)["service.name"] == "bot"


@pytest.mark.parametrize("named", ["", "otlp"])
def test_a_shared_endpoint_that_is_for_traces_gets_no_metrics(collector, named):
    run(OTEL_EXPORTER_OTLP_ENDPOINT=f"{collector.url}/v1/traces", OTEL_METRICS_EXPORTER=named)
    assert [request.path for request in collector.requests] == ["/v1/traces"]


def test_a_second_call_does_not_replace_the_policy():
    run("""
hookspan.configure(policy=hookspan.Policy(content=False))
hookspan.configure(policy=hookspan.Policy(content=True))
assert hookspan.privacy.policy.Default.policy.content is False
""")


def test_exporters_that_are_not_ours_are_skipped_with_a_warning(collector):
    named = {"OTEL_TRACES_EXPORTER": "zipkin, otlp", "OTEL_METRICS_EXPORTER": "prometheus"}
    said = run(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **named).stderr
    assert (len(collector.spans), "zipkin" in said, "prometheus" in said) == (1, True, True)


def test_with_no_endpoint_spans_go_to_the_store_and_one_line_says_where():
    (line,) = run().stderr.splitlines()
    assert str(SpanStore().path) in line
    assert stored() == ["read ~/a"]


@pytest.mark.parametrize(
    "env", [{"OTEL_SDK_DISABLED": "True"}, {"OTEL_TRACES_SAMPLER": "always_off"}, {"OTEL_TRACES_EXPORTER": "none"}]
)
def test_the_standard_switches_turn_it_off(env):
    run(**env)
    assert not SpanStore().path.exists()


def test_flush_delivers_without_an_exit(collector):
    code = ONE_SPAN.format(f"telemetry = hookspan.configure(endpoint='{collector.url}')")
    assert run_warm(code + "os._exit(0 if telemetry.flush() else 1)").returncode == 0
    assert len(collector.spans) == 1


@pytest.mark.parametrize("exports_already", [False, True])
def test_the_applications_provider_stays_and_each_span_arrives_once(collector, exports_already):
    set_up = f"""
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(own := TracerProvider())
if {exports_already}:
    own.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
assert hookspan.configure().tracer_provider is own is trace.get_tracer_provider()
"""
    said = run(set_up, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stderr
    assert "ScrubbingSpanExporter" in said if exports_already else said == ""
    assert len(collector.spans) == 1


def test_a_backend_that_never_answers_holds_up_neither_spans_nor_exit(collector):
    released = threading.Event()
    collector.answer = lambda request: released.wait(100) and 200
    busy = "for _ in range(2000): trace.get_tracer('app').start_span('x').end()"
    done = run(
        f"hookspan.configure(); hookspan.export.providers.EXIT_SECONDS /= 10\n{busy}",
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        OTEL_EXPORTER_OTLP_TIMEOUT="500",
    )
    assert collector.requests == []
    released.set()
    assert "waited 0.3 s for the backend and gave up" in done.stderr


def test_grpc():
    class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            names.append(request.resource_spans[0].scope_spans[0].spans[0].name)
            return trace_service_pb2.ExportTraceServiceResponse()

    names, server = [], grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    run(f"hookspan.configure(endpoint='http://127.0.0.1:{port}', protocol='grpc', metrics=False)")
    server.stop(0)
    assert names == ["read ~/a"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [("endpoint='localhost:4318'", "must be a URL"), ("endpoint='http://localhost', protocol='udp'", "'udp' is not")],
)
def test_a_wrong_argument_raises_at_once(arguments, complaint):
    assert complaint in run_warm(f"import hookspan; hookspan.configure({arguments})").stderr.splitlines()[-1]


PLAIN_APP = """
import asyncio, json, os, sys
from claude_agent_sdk import ClaudeAgentOptions, query

for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]

async def main():
    async for _ in query(prompt="go!", options=ClaudeAgentOptions(**json.loads(sys.argv[1]))):
        pass

asyncio.run(main())
"""


def test_opentelemetry_instrument_traces_an_app_that_never_heard_of_us(stage, collector, tmp_path):
    stage.model.script["go!"] = [bash("echo hi"), "ANSWER"]
    (tmp_path / "app.py").write_text(PLAIN_APP)
    options = {"env": stage.box.env, "cwd": str(stage.workspace), "permission_mode": "default"}
    command = [
        Path(sys.executable).with_name("opentelemetry-instrument"),
        sys.executable,
        "app.py",
        json.dumps(options),
    ]
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    subprocess.run(command, cwd=tmp_path, env=os.environ | env | {"HOOKSPAN_CONTENT": "off"}, check=True)
    assert sorted(span.name.split()[0] for span in collector.spans) == ["chat", "chat", "execute_tool", "invoke_agent"]
    assert not any(b"ANSWER" in request.body for request in collector.requests)


def test_importing_is_lazy_and_a_traced_client_loads_only_what_it_needs():
    code = """
        import sys, hookspan
        print(sorted(name for name in sys.modules if name.startswith(("hookspan", "opentelemetry", "claude"))))
        hookspan.TracedClient()
        print([name for name in ("hooks", "files", "store", "cli") if f"hookspan.{name}" in sys.modules])
    """
    assert run_python(code).stdout.splitlines() == ["['hookspan']", "[]"]
