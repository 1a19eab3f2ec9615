"""What tracing costs an application. Each benchmark yields (label, figure) or (label, figure, limit)."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from timing import command, interleaved

PEERS = ("braintrust", "openinference")


def start(workload, tracer, *numbers, **options):
    python = os.environ["PEERS_PYTHON"] if tracer in PEERS else sys.executable
    words = [python, Path(__file__).with_name("host.py"), workload, tracer, *map(str, numbers)]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def host(workload, tracer, *numbers):
    return json.loads(start(workload, tracer, *numbers).communicate()[0])


def per_call(runs, calls):
    """Microseconds a call for each (tracer, calls a turn). Their hosts take turns, until each has made `calls`."""
    # OpenInference logs a warning for each attribute past its limit.
    hosts = {run: start("cpu", run[0], stderr=subprocess.DEVNULL if run[0] in PEERS else None) for run in runs}
    assert [process.stdout.readline() for process in hosts.values()] == ["ready\n"] * len(runs)
    longest = max(length for _, length in runs)
    for _ in range(calls // longest):
        for (_, length), process in hosts.items():
            for _ in range(longest // length):
                print(length, file=process.stdin, flush=True)
                process.stdout.readline()
    figures = {run: json.loads(process.communicate()[0]) for run, process in hosts.items()}
    for (tracer, length), each in figures.items():
        if tracer in ("hookspan", "braintrust"):  # Four spans a call, the turn, and the model's last answer.
            assert each["spans"] == 4 * calls + 2 * calls // length, (tracer, each)
    return {run: each["seconds"] / calls * 1e6 for run, each in figures.items()}


def added(tracers, lengths, calls):
    """For each of five rounds, what each tracer adds to an untraced call."""
    rounds = [per_call([(t, n) for t in ("untraced", *tracers) for n in lengths], calls) for _ in range(5)]
    return [{(t, n): each[t, n] - each["untraced", n] for t in tracers for n in lengths} for each in rounds]


def cpu():
    tracers = "hookspan", "unsampled", *PEERS
    rounds = added(tracers, [50], 1500)

    def ratio(ours, theirs):
        return median(each[ours, 50] / each[theirs, 50] for each in rounds)

    yield from ((f"added by {tracer}, us a call", median(each[tracer, 50] for each in rounds)) for tracer in tracers)
    yield "added CPU, against Braintrust", ratio("hookspan", "braintrust"), 0.6
    yield "the same, trace not sampled", ratio("unsampled", "braintrust"), 0.25
    yield "added CPU, against OpenInference (one span a call)", ratio("hookspan", "openinference")


def length():
    ratios = [each["hookspan", 500] / each["hookspan", 50] for each in added(["hookspan"], [50, 500], 1500)]
    yield "cost of a call at 500 calls a turn, against 50", median(ratios), 1.25


def memory():
    figures = host("memory", "hookspan")
    assert figures["spans"] == 5000 * 10, figures
    yield "growth from turn 500 to turn 5,000, MB", figures["growth_mb"], 5


def concurrent():
    rounds = [{tracer: host("concurrent", tracer, 200) for tracer in ("hookspan", "untraced")} for _ in range(5)]
    whole = min(each["hookspan"]["whole_clients"] for each in rounds)
    ours, untraced = (median(each[tracer]["stall_ms"] for each in rounds) for tracer in ("hookspan", "untraced"))
    yield "of 200 clients, those with a span lost or crossed", 200 - whole, 0
    yield "longest stall of the event loop, ms", ours
    yield "the same, against untraced", ours / untraced, 1.5


def resume():
    figures = host("resume", "hookspan")
    assert figures["spans"] == 22, figures
    yield "longest stall as a 100 MB transcript is resumed, ms", figures["stall_ms"], 50


def real():
    from claude_agent_sdk import ClaudeSDKClient

    import hookspan
    from hookspan.testing import Sandbox, ScriptedModel, ToolCall
    from host import Hookspan, hooks

    Hookspan("hookspan")
    hookspan.uninstrument()

    async def turn(make):
        with ScriptedModel({"go!": [ToolCall("Bash", {"command": "echo hi"})] * 5}) as model, Sandbox(model) as box:
            async with make(box.options(allowed_tools=["Bash"], hooks=hooks())) as client:
                before = time.perf_counter()
                await client.query("go!")
                async for _ in client.receive_response():
                    pass
                return (time.perf_counter() - before) * 1000

    medians = interleaved(
        15, untraced=lambda: asyncio.run(turn(ClaudeSDKClient)), traced=lambda: asyncio.run(turn(hookspan.TracedClient))
    )
    yield from ((f"a real binary's turn of five calls, {name}, ms", figure) for name, figure in medians.items())


def imports():
    medians = interleaved(
        60, bare=command(sys.executable, "-c", "pass"), ours=command(sys.executable, "-c", "import hookspan")
    )
    yield "import hookspan, against bare Python's start", medians["ours"] / medians["bare"], 1.5
