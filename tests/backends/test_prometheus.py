"""Run by `nox -s backends`. Prometheus scrapes real runs, with the rules and queries of examples/monitoring/."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from backends.servers import eventually, free_port, serving
from hookspan.testing import Reply
from support import agent, bash

MONITORING = Path(__file__).parents[2] / "examples" / "monitoring"
ALERTS = set(re.findall(r"- alert: (\w+)", (MONITORING / "alerts.yml").read_text()))


class Prometheus:
    def __init__(self, http):
        self._http = http

    def values(self, query):
        answer = self._http.get("/api/v1/query", params={"query": query}).json()
        assert answer["status"] == "success", (query, answer)
        return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]

    def wait_for(self, query):
        eventually(lambda: self.values(query))

    def alerts(self):
        """All that have fired so far, once the rules have seen everything that has happened."""
        for _ in range(2):  # A failure can be one scrape late.
            self.wait_for(f"timestamp(up) > {time.time()} and up == 1")
        self.wait_for(f"timestamp(rules_evaluated) > {time.time()}")
        return {labels["alertname"] for labels, _ in self.values('last_over_time(ALERTS{alertstate="firing"}[1h])')}


@pytest.fixture
def app_port():
    return free_port()


@pytest.fixture
def prometheus(tmp_path, app_port):
    program = shutil.which("prometheus")
    assert program, "These tests need Prometheus: apt-get install prometheus"
    # One more rule at the end of the example's group shows when those before it were last evaluated.
    rules = tmp_path / "rules.yml"
    rules.write_text((MONITORING / "alerts.yml").read_text() + "      - {record: rules_evaluated, expr: vector(1)}\n")
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "250ms"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "app", "static_configs": [{"targets": [f"127.0.0.1:{app_port}"]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()
    command = [
        program,
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with serving(command, port=port, home=tmp_path) as http:
        eventually(lambda: http.get("/-/ready").is_success)
        yield Prometheus(http)


@pytest.fixture
def play(stage, collector, app_port):
    """Has the application run one turn, in which the model takes the given steps."""
    env = os.environ | stage.box.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    command = [sys.executable, Path(__file__).with_name("scraped_app.py"), app_port]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, cwd=stage.workspace, **pipes) as app:

        def play(prompt, *steps):
            stage.model.script[prompt] = steps
            print(prompt, file=app.stdin, flush=True)
            assert app.stdout.readline() == "done\n"

        try:
            yield play
        finally:
            app.kill()


def test_each_alert_fires_on_its_first_failure_and_each_panel_has_data(play, prometheus, collector):
    """One story, since each start of Prometheus takes five seconds to find its target."""
    fired = set()

    def assert_only_new_alert(name):
        fired.add(name)
        assert prometheus.alerts() == fired

    play("healthy", bash("true"), bash("echo forbidden"), agent("look"))
    assert prometheus.alerts() == set()
    assert prometheus.values('hookspan_cost_total{tenant="acme"} > 0')
    assert prometheus.values("sum(hookspan_guard_failures_total) == 0")

    play("broken guard", bash("echo unguarded"))
    assert_only_new_alert("HookspanGuardFailedOpen")
    assert prometheus.values("sum(increase(hookspan_guard_failures_total[5m])) > 0")
    by_cause = prometheus.values("sum by (error_type) (hookspan_guard_failures_total) > 0")
    assert by_cause == [({"error_type": "PolicyServerDown"}, 1)]

    play("failing tool", bash("exit 3"))
    assert_only_new_alert("HookspanToolErrors")

    play("costly", Reply("Done.", usage={"output_tokens": 5_000_000}))
    assert_only_new_alert("HookspanHighSpend")

    cold = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 30_000}
    play("lost cache", Reply(bash("true"), usage=cold), Reply("Done.", usage=cold))
    prometheus.wait_for('increase(hookspan_cache_miss_cost_total{hookspan_cache_miss_reason="unknown"}[5m]) > 0')

    collector.answer = lambda request: 400
    play("refused")
    assert_only_new_alert("HookspanSpansLost")

    play("no binary")
    assert_only_new_alert("HookspanCannotConnect")

    play("dead server")
    assert_only_new_alert("HookspanMcpServerDown")

    assert fired == ALERTS
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$__rate_interval", "10m").replace("$job", ".*")
            assert any(value >= 0 for _, value in prometheus.values(query)), panel["title"]  # NaN is no data.


def test_each_alert_fires_for_a_failure_that_came_before_the_first_scrape(play, collector, request):
    collector.answer = lambda request: 400
    play("dead server", bash("echo unguarded"), bash("exit 3"), Reply("Done.", usage={"output_tokens": 5_000_000}))
    play("no binary")
    prometheus = request.getfixturevalue("prometheus")
    assert prometheus.alerts() == ALERTS
    assert prometheus.values("sum(hookspan_guard_failures_total) == 1")
