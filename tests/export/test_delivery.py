"""Real processes that end badly, and a receiver that fails on cue."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from agents.support import wait_for
from collector import Collector
from hookspan.testing._server import Response
from warm import run_warm

START = """
import os, signal, sys, time, hookspan
from opentelemetry import trace

def span(name="work", **attributes):
    trace.get_tracer("app").start_span(name, attributes=attributes).end()

def until_an_attempt_fails():
    telemetry._queues[0].hurry()
    while not telemetry._queues[0].problem:
        time.sleep(0.01)
"""
CONFIGURED = START + "telemetry = hookspan.configure()\n"
START_METHODS = ["fork", "spawn", "forkserver"]


def run(collector, code, start=CONFIGURED, **env):
    return run_warm(start + code, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **env)


def names(collector):
    return sorted(span.name for span in collector.spans)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_sigterm_delivers_and_still_kills(collector):
    done = run(collector, "span(); os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)")
    assert (done.returncode, names(collector), done.stderr) == (-signal.SIGTERM, ["work"], "")


@pytest.mark.parametrize(
    "code",
    [
        "own = signal.SIG_DFL; hookspan.configure(handle_sigterm=False)",
        "signal.signal(signal.SIGTERM, own := lambda *_: None); hookspan.configure()",
        "signal.signal(signal.SIGTERM, own := signal.SIG_IGN); hookspan.configure()",
    ],
)
def test_the_applications_choice_about_sigterm_stands(collector, code):
    done = run(collector, f"{code}; print(signal.getsignal(signal.SIGTERM) is own)", START)
    assert done.stdout == "True\n", done.stderr


def run_file(collector, folder, code):
    """A worker that is not forked imports the main module, which so has to be a file."""
    (script := folder / "app.py").write_text(CONFIGURED + code)
    done = run(collector, script.read_text(), start=f"__file__ = {str(script)!r}\n")
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("pool", ["context.Pool(2)", "ProcessPoolExecutor(2, context)"])
def test_a_workers_spans_arrive_and_its_parents_only_once(collector, tmp_path, method, pool):
    code = f"""
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
if __name__ == "__main__":
    span("parent")
    context = multiprocessing.get_context("{method}")
    with {pool} as pool:
        list(pool.map(span, "abc"))
"""
    run_file(collector, tmp_path, code)
    assert names(collector) == ["a", "b", "c", "parent"]


@pytest.mark.parametrize(
    "method,thread,status",
    [("fork", "main_thread", -signal.SIGTERM), *((method, "current_thread", 143) for method in START_METHODS)],
)
def test_a_blocked_worker_ends_whether_or_not_sigterm_wakes_it(collector, tmp_path, method, thread, status):
    code = f"""
import multiprocessing, threading
from hookspan.export import endings
if {status} == 143:
    endings._GRACE_SECONDS = 0.05

def terminate():
    time.sleep(0.5)
    span()
    signal.pthread_kill(threading.{thread}().ident, signal.SIGTERM)

def work():
    threading.Thread(target=terminate).start()
    threading.Event().wait()

if __name__ == "__main__":
    worker = multiprocessing.get_context("{method}").Process(target=work)
    worker.start()
    worker.join(30)
    print(worker.exitcode)
    worker.kill()
"""
    done = run_file(collector, tmp_path, code)
    assert (done.stdout, names(collector)) == (f"{status}\n", ["work"])


def test_sigterm_during_a_fork_ends_the_child_and_only_the_child(collector):
    code = """
from hookspan.export import endings
endings._GRACE_SECONDS = 0.1

def fork(work):
    if not (child := os.fork()):
        work()
        os._exit(0)
    return child

def status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def start_and_stop():
    child = fork(lambda: time.sleep(5))
    os.kill(child, signal.SIGTERM)
    return status(child)

def parent():
    print(all(start_and_stop() in (-15, 143) for _ in range(5)), flush=True)
    time.sleep(0.5)

print(status(fork(parent)), signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""
    done = run(collector, code)
    assert done.stdout == "True\n0 set()\n", done.stderr


APP = """
import json, os, hookspan
from claude_agent_sdk import ClaudeAgentOptions
from fastapi import FastAPI
hookspan.configure(endpoint=os.environ["ENDPOINT"])
app = FastAPI()

@app.get("/")
async def ask():
    async for _ in hookspan.query(prompt="go!", options=ClaudeAgentOptions(**json.loads(os.environ["OPTIONS"]))):
        pass
"""


@pytest.mark.parametrize(
    "server",
    ["uvicorn app:app --port PORT", "gunicorn app:app --preload -k uvicorn.workers.UvicornWorker -b 127.0.0.1:PORT"],
)
def test_a_server_that_is_stopped_has_delivered_its_turns(stage, collector, server):
    (stage.workspace / "app.py").write_text(APP)
    options = {"env": stage.box.env, "permission_mode": "default", "setting_sources": []}
    env = os.environ | {"ENDPOINT": collector.url, "OPTIONS": json.dumps(options), "HOME": str(stage.box.home)}
    port = free_port()
    program, *arguments = server.replace("PORT", str(port)).split()
    with subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments], cwd=stage.workspace, env=env
    ) as process:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=60, trust_env=False) as client:
                assert [client.get(f"http://127.0.0.1:{port}").status_code for _ in range(2)] == [200, 200]
        finally:
            process.terminate()
    assert names(collector).count("invoke_agent claude") == 2


@pytest.mark.parametrize("status", [429, 503])
def test_spans_outlive_refusals_once_each_and_retry_after_is_honoured(collector, status):
    attempts = []

    def answer(request):
        attempts.append(time.monotonic())
        return 200 if len(attempts) > 2 else Response(status=status, headers={"Retry-After": "0.3"})

    collector.answer = answer
    code = "hookspan.export.delivery.FIRST_PAUSE = 0.01; span('a'); span('b'); print(telemetry.flush(60))"
    done = run(collector, code, OTEL_METRICS_EXPORTER="none")
    assert (done.stdout, done.stderr, names(collector)) == ("True\n", "", ["a", "b"])
    assert all(later - earlier >= 0.3 for earlier, later in itertools.pairwise(attempts))


def test_spans_outlive_refused_connections():
    port = free_port()
    code = f"""
from collector import Collector
span()
until_an_attempt_fails()
print(telemetry.flush(0.1))
collector = Collector({port})
print(telemetry.flush(60), [span.name for span in collector.spans])
"""
    url = f"http://127.0.0.1:{port}"
    done = run_warm(CONFIGURED + code, OTEL_EXPORTER_OTLP_ENDPOINT=url)
    assert done.stdout == "False\nTrue ['work']\n", done.stderr


@pytest.mark.parametrize("status", [401, 404, 429, 500])
def test_flush_is_false_unless_the_backend_took_the_spans(collector, status):
    collector.answer = lambda request: status
    code = "span(); until_an_attempt_fails(); print(telemetry.flush(0.1), telemetry.shutdown(0.1))"
    done = run(collector, code, OTEL_METRICS_EXPORTER="none")
    assert done.stdout.split()[0] == "False"
    (warning,) = done.stderr.splitlines()
    assert f"HTTP {status}" in warning


def test_a_body_that_is_too_large_is_split(collector):
    collector.answer = lambda request: 413 if len(request.body) > 60_000 else 200
    done = run(collector, "[span(str(n), text='word ' * 3000) for n in range(20)]; print(telemetry.flush())")
    assert (done.stdout, names(collector)) == ("True\n", sorted(map(str, range(20))))


def test_a_hanging_backend_fills_the_cap_and_the_rest_is_counted(collector):
    released = threading.Event()
    collector.answer = lambda request: (request.path.endswith("metrics") or released.wait(60)) and 200
    code = "[span(text=str(n) + ' word' * 3000) for n in range(200)]; telemetry.flush(0.1); telemetry.flush(60)"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, collector, code, HOOKSPAN_QUEUE_MAX_MB="1")
        wait_for(lambda: collector.metrics)
        released.set()
    warning, total = running.result().stderr.splitlines()
    (dropped,) = [point for point in collector.metrics[-1].sum.data_points if point.as_int]
    assert total == f"hookspan dropped {dropped.as_int} spans in all."
    assert ("the queue is full" in warning, dropped.as_int + len(collector.spans)) == (True, 200)
    assert 40 < len(collector.spans) < 1_000_000 / 15_000


def test_beside_another_vendors_exporter_each_backend_gets_each_span_and_only_its_own_key(collector):
    with closing(Collector()) as theirs:
        code = f"""
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(own := TracerProvider())
own.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter("{theirs.url}/v1/traces", headers={{"key": "B"}})))
hookspan.configure(headers={{"key": "A"}})
span()
"""
        assert run(collector, code, START).stderr == ""
        for backend, key in (collector, "A"), (theirs, "B"):
            assert (names(backend), {request.headers["key"] for request in backend.requests}) == (["work"], {key})


def test_the_variables_key_does_not_follow_an_endpoint_that_is_given_in_code(collector):
    with closing(Collector()) as ours:
        code = f"hookspan.configure(endpoint='{ours.url}/otel?team=a'); span()\n"
        code += "from opentelemetry import metrics; metrics.get_meter('a').create_counter('n').add(1)"
        run(collector, code, START, OTEL_EXPORTER_OTLP_HEADERS="key=B")
        assert sorted((request.path, "key" in request.headers) for request in ours.requests) == [
            ("/otel/v1/metrics?team=a", False),
            ("/otel/v1/traces?team=a", False),
        ]
