"""One measurement in a process of its own: `host.py WORKLOAD TRACER [NUMBERS]`. It prints its figures as JSON."""

import asyncio
import gc
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import claude_agent_sdk as sdk


class Hookspan:
    """What `configure()` and `instrument()` set up, metrics too. Requests are kept instead of being sent."""

    def __init__(self, name):
        import hookspan
        from hookspan.export.otlp.base import Client
        from hookspan.export.reply import Reply

        self._bodies = bodies = []

        def keep(client, body):
            if client.name.endswith("/traces"):
                bodies.append(body)
            return Reply("taken")

        Client.send = keep
        if name == "unsampled":
            os.environ["OTEL_TRACES_SAMPLER"] = "parentbased_always_off"
        self._telemetry = hookspan.configure(endpoint="http://127.0.0.1:4318")
        hookspan.instrument()

    def flush(self):
        assert self._telemetry.tracer_provider.force_flush()

    def take(self):
        """The attributes of each span since the last call."""
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        while self._bodies:
            request = ExportTraceServiceRequest.FromString(self._bodies.pop())
            for scope in (scope for resource in request.resource_spans for scope in resource.scope_spans):
                for span in scope.spans:
                    yield {"trace": span.trace_id} | {each.key: each.value.string_value for each in span.attributes}


class OpenInference:
    """Batches spans and encodes them as OTLP, as the exporter would before it sends them."""

    def __init__(self, name):
        from openinference.instrumentation.claude_agent_sdk import ClaudeAgentSDKInstrumentor
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
        from opentelemetry.sdk.trace import TracerProvider, export

        class Encoder(export.SpanExporter):
            def export(self, spans):
                encode_spans(spans).SerializeToString()
                return export.SpanExportResult.SUCCESS

        provider = TracerProvider()
        provider.add_span_processor(export.BatchSpanProcessor(Encoder(), 16_384, max_export_batch_size=128))
        ClaudeAgentSDKInstrumentor().instrument(tracer_provider=provider)
        self.flush = provider.force_flush

    def take(self):
        return []


class Braintrust:
    def __init__(self, name):
        from braintrust import logger, test_helpers
        from braintrust.integrations.claude_agent_sdk import ClaudeAgentSDKIntegration

        self._rows = []
        self._scope = logger._internal_with_memory_background_logger()
        self._memory = self._scope.__enter__()
        test_helpers.init_test_logger("bench")
        ClaudeAgentSDKIntegration.setup()

    def flush(self):
        """Encodes the rows as its HTTP logger does."""
        from braintrust.logger import construct_logs3_data, stringify_with_overflow_meta

        rows = [stringify_with_overflow_meta(row) for row in self._memory.pop()]
        construct_logs3_data(rows).encode()
        self._rows += rows

    def take(self):
        rows, self._rows = self._rows, []
        return rows


class Untraced:
    def __init__(self, name):
        pass

    def flush(self):
        pass

    def take(self):
        return []


def count_spans(tracer):
    """Those since the last call."""
    tracer.flush()
    return sum(1 for _ in tracer.take())


async def guard(payload, call_id, context):
    decision = "deny" if "rm -rf" in payload["tool_input"]["command"] else "allow"
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": decision}}


async def audit(payload, call_id, context):
    return {}


def hooks():
    return {"PreToolUse": [sdk.HookMatcher("Bash", [guard])], "PostToolUse": [sdk.HookMatcher(hooks=[audit])]}


def client(folder, **options):
    env = {"CLAUDE_CONFIG_DIR": str(folder / "config")}
    return sdk.ClaudeSDKClient(
        sdk.ClaudeAgentOptions(cli_path=folder / "claude", cwd=folder, env=env, hooks=hooks(), **options)
    )


async def turn(agent, calls, tag="x"):
    await agent.query(f"{calls} {tag}")
    async for _ in agent.receive_response():
        pass


async def longest_stall(work):
    """In milliseconds: by the clock, and in the CPU time of the loop's thread, which other processes cannot add to."""
    task, wall, cpu = asyncio.ensure_future(work), 0, 0
    while not task.done():
        before = time.perf_counter(), time.thread_time()
        await asyncio.sleep(0.001)
        wall, cpu = max(wall, time.perf_counter() - before[0] - 0.001), max(cpu, time.thread_time() - before[1])
    await task
    return {"stall_ms": wall * 1000, "stall_cpu_ms": cpu * 1000}


async def cpu(tracer, folder):
    """Plays a turn for each line of input, which is its number of calls, so that several hosts can take turns."""
    async with client(folder) as agent:
        await turn(agent, 20)
        count_spans(tracer)
        print("ready", flush=True)
        seconds = spans = 0
        for calls in sys.stdin:
            before = time.process_time()
            await turn(agent, int(calls))
            tracer.flush()
            seconds += time.process_time() - before
            spans += count_spans(tracer)
            print("done", flush=True)
        return {"seconds": seconds, "spans": spans}


async def memory(tracer, folder):
    import psutil

    sizes = []
    spans = 0
    async with client(folder) as agent:
        for number in range(1, 5001):
            await turn(agent, 2)
            if number % 50 == 0:
                spans += count_spans(tracer)
            if number in (500, 5000):
                gc.collect()
                sizes.append(psutil.Process().memory_info().rss)
    return {"growth_mb": (sizes[1] - sizes[0]) / 1e6, "spans": spans}


async def concurrent(tracer, folder, clients):
    import hookspan

    async def serve(user, agent):
        for _ in range(3):
            with hookspan.context(user_id=user):
                await turn(agent, 5, user)

    agents = [client(folder) for _ in range(clients)]
    for agent in agents:
        await agent.connect()
    await turn(agents[0], 1)  # A process's very first chats wait for a bill that bears out their price.
    count_spans(tracer)
    stall = await longest_stall(asyncio.gather(*(serve(f"user{n}", agent) for n, agent in enumerate(agents))))
    for agent in agents:
        await agent.disconnect()
    tracer.flush()
    seen, users_of_trace = Counter(), {}
    for span in tracer.take():
        user = span["user.id"]
        assert users_of_trace.setdefault(span["trace"], user) == user
        assert span.get("gen_ai.operation.name") != "chat" or "hookspan.chat.cost.usd" in span
        seen[user] += span.get("gen_ai.tool.call.result", user).split()[-1] == user
    return stall | {"whole_clients": sum(count == 3 * (5 * 4 + 2) for count in seen.values())}


async def resume(tracer, folder):
    async with client(folder) as agent:
        await turn(agent, 100)
    (path,) = folder.glob("config/projects/*/*.jsonl")
    history = re.sub(rb'"timestamp":"\d{4}', b'"timestamp":"2020', path.read_bytes())
    path.write_bytes(history * (100_000_000 // len(history) + 1))
    count_spans(tracer)

    async def work():
        async with client(folder, resume=path.stem) as agent:
            await turn(agent, 5)

    stall = await longest_stall(work())
    return stall | {"spans": count_spans(tracer)}


if __name__ == "__main__":
    workload, name, *numbers = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "claude")
        script.write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -S "{Path(__file__).absolute().with_name("standin.py")}" "$@"\n'
        )
        os.chmod(script, 0o755)
        if workload == "cpu" and hasattr(os, "sched_setaffinity"):  # Moving between cores adds more noise than signal.
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        tracer = {"braintrust": Braintrust, "openinference": OpenInference, "untraced": Untraced}.get(name, Hookspan)(
            name
        )
        print(json.dumps(asyncio.run(globals()[workload](tracer, Path(scratch), *map(int, numbers)))))
