"""What a backend is sent of a failure whose series nobody could foresee."""

import pytest

from collector import attributes
from warm import run_warm

FAIL = """
from opentelemetry import metrics
from hookspan.sdk.keywords import Settings
from hookspan import events as ev

def open_tracker():
    return Settings.of({}).open_connection(None).tracker

def fail(tracker, id):
    tracker.handle(ev.HookStarted(id=id, at=1, owner=None, event="PreToolUse", callback="g", payload={}, guard=True))
    tracker.handle(ev.HookEnded(id=id, at=2, outcome="raised", failure=ev.Failure("PolicyServerDown")))
"""
CONFIGURE = "import hookspan; telemetry = hookspan.configure(); tracker = open_tracker()\n"
OWN_PROVIDER = """
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

provider = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())])
metrics.set_meter_provider(provider)
tracker = open_tracker()
"""
TWICE = "fail(tracker, 'a'); fail(tracker, 'b')\n"


@pytest.mark.parametrize(
    ("code", "temporality", "expected"),
    [
        pytest.param(CONFIGURE + TWICE, "cumulative", [0, 2], id="at exit"),
        pytest.param(CONFIGURE + TWICE + "telemetry.flush(); import os; os._exit(0)", "cumulative", [0, 2], id="flush"),
        pytest.param(CONFIGURE + TWICE + "telemetry.flush(); fail(tracker, 'c')", "delta", [0, 2, 1], id="deltas"),
        pytest.param(OWN_PROVIDER + TWICE, "cumulative", [2], id="own, never collected"),
        pytest.param(OWN_PROVIDER + "provider.force_flush()\n" + TWICE, "cumulative", [2], id="own, last collection"),
        pytest.param(
            OWN_PROVIDER + "provider.force_flush()\n" + TWICE + "provider.force_flush()", "cumulative", [0, 2], id="own"
        ),
    ],
)
def test_a_zero_goes_first_where_it_can_and_no_failure_is_lost(collector, code, temporality, expected):
    done = run_warm(
        FAIL + code,
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=temporality,
    )
    assert done.returncode == 0, done.stderr
    points = [
        point
        for metric in collector.metrics
        if metric.name == "hookspan.guard.failures"
        for point in metric.sum.data_points
    ]
    assert [point.as_int for point in points if attributes(point)["error.type"] == "PolicyServerDown"] == expected
    assert "hookspan.collection" not in collector.metric_names


def test_each_reason_for_a_drop_starts_at_zero(collector):
    run_warm("import hookspan; hookspan.configure()", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    (dropped,) = collector.metrics
    counts = {attributes(point)["reason"]: point.as_int for point in dropped.sum.data_points}
    assert counts == {"queue_full": 0, "refused": 0, "gave_up": 0, "exit": 0}
