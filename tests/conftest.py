import gc
import logging
import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from collector import Collector
from hookspan import _faults
from hookspan.testing import Sandbox, ScriptedModel

pytest.register_assert_rewrite("support", "command_hooks")
from support import Stage  # noqa: E402

pytest_plugins = ["binaries"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],  # It goes by the wall clock, and so fails on a busy machine.
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rewrite-snapshots", action="store_true", help="Rewrite the snapshots of the recorded runs.")


def pytest_collection_finish():
    """All that is imported by now stays to the end, so the garbage collector need not walk it again and again."""
    gc.freeze()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("HOOKSPAN_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOOKSPAN_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def nothing_is_logged(request, caplog):
    """hookspan swallows its own faults, so a test would pass over them if it did not look at the log."""
    _faults._said.clear()
    yield
    if not request.node.get_closest_marker("logs"):
        records = [r for r in caplog.get_records("call") if r.name.startswith(("hookspan", "opentelemetry"))]
        assert not [logging.Formatter().format(r) for r in records if r.levelno >= logging.WARNING]


@pytest.fixture
def collector():
    with closing(Collector()) as collector:
        yield collector


@pytest.fixture
def stage(binary):
    with ScriptedModel() as model, Sandbox(model) as box:
        yield Stage(model, box)
