"""Prometheus' own tester plays made-up series to the rule of examples/guarded."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

RULES = Path(__file__).parents[2] / "examples" / "guarded" / "alerts.yml"
ALERT = {
    "exp_labels": {"hookspan_hook_callback": "no_rm"},
    "exp_annotations": {"summary": "The guard no_rm failed, so the agent's calls are being denied."},
}


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with Prometheus")
@pytest.mark.parametrize(
    ("each_minute", "alerts"),
    [
        pytest.param("0x20", [], id="healthy"),
        pytest.param("0x17 1 1 1", [ALERT], id="a failure"),
        pytest.param("_x18 1 1 1", [ALERT], id="a failure before the first scrape"),
        pytest.param("0 1x19", [], id="a failure long ago"),
    ],
)
def test_the_alert_fires_for_a_recent_failure(tmp_path, each_minute, alerts):
    series = {"series": 'hookspan_guard_failures_total{hookspan_hook_callback="no_rm"}', "values": each_minute}
    expected = {"eval_time": "20m", "alertname": "GuardFailed", "exp_alerts": alerts}
    case = {"interval": "1m", "input_series": [series], "alert_rule_test": [expected]}
    (tmp_path / "case.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "case.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
