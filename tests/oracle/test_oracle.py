"""Generated runs, and the smallest runs that once had a fault, on the real binary."""

import os
import time

import hypothesis
import pytest
from hypothesis import HealthCheck, Phase

from oracle.checks import findings_in
from oracle.differences import unavoidable
from oracle.mended import MENDED
from oracle.play import play
from oracle.scenario import Call, Response, Scenario, Turn, scenarios
from recorded.payloads import ROOT
from recorded.recorder import record
from support import since_0_2_205

pytestmark = [pytest.mark.binary, since_0_2_205("does not log enough to be held to all of this")]
# `nox -s soak` names other seeds, as "FIRST:COUNT". Each seed is one scenario.
SOAK = os.environ.get("ORACLE_SEEDS")
FAILED_RUNS = ROOT / "build" / "failed-runs"
# On a busy machine the CLI itself may date a line late. A fault of ours comes again when the run is repeated.
OF_LATENESS = ("a chat has wrong times", "a call starts too late", "a call ends too late", "a call is too short")


def seeds():
    first, count = map(int, (SOAK or "1:8").split(":"))
    return range(first, first + count)


def faults_of(scenario):
    for _ in range(3):
        played, recording = record(scenario)
        findings = [finding for finding in findings_in(played) if not unavoidable(finding, played)]
        if not findings or any(finding.kind not in OF_LATENESS for finding in findings):
            break
    if findings:  # A race may not come again, except in a replay.
        FAILED_RUNS.mkdir(parents=True, exist_ok=True)
        way = findings[0].way.replace(", then ", "-then-")
        file = FAILED_RUNS / f"{time.time_ns()}.{way}.jsonl"
        file.write_text(recording, encoding="utf-8")
        print(f"The run is recorded in {file}")
    return [str(finding) for finding in findings]


@pytest.mark.parametrize("name", MENDED)
def test_a_run_that_had_a_fault_is_traced_truly(name):
    assert faults_of(MENDED[name]) == []


def test_a_lost_miss_size_or_repeat_is_found():
    responses = Response(calls=(Call(),), loops=2), Response(text=True, cache="lost")
    played = play(Scenario(turns=(Turn(responses=responses),), counts="honest"))
    kinds = set()
    for name, kind in [
        ("hookspan.cache.miss_reason", "a chat has a wrong cache miss"),
        ("hookspan.cache.miss_cost.usd", "a cache miss has a wrong cost"),
        ("hookspan.tool.result_tokens", "a result has a wrong size"),
        ("hookspan.tool.repeats", "a call has a wrong repeat number"),
    ]:
        for span in played.traces["client"]:
            span.attributes.pop(name, None)
        kinds.add(kind)
        assert {finding.kind for finding in findings_in(played)} == kinds


@pytest.mark.parametrize("seed", seeds())
def test_a_generated_run_is_traced_truly(seed):
    played = []

    # Hypothesis always begins with the simplest example, so the seed's own is the second.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink] if SOAK else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(scenarios())
    def check(scenario):
        if scenario != MENDED["the simplest run"]:
            played.append(scenario)
            assert faults_of(scenario) == []

    check()
    assert played, "This seed draws only the simplest run."
