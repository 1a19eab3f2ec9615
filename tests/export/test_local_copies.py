"""With `local`, traces go to the local store as well as to the endpoint, and neither waits for the other."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from agents.support import configure, flush, flush_in_a_process, home, received, wait_for
from agents.test_hook import TURN
from hookspan.export.delivery import Retries
from hookspan.hooks.flush import deliver
from hookspan.store.spans import SpanStore
from support import cli
from warm import run_warm

APP = """
import time, hookspan
from opentelemetry import trace
telemetry = hookspan.configure(endpoint="{url}", metrics=False, {more})
trace.get_tracer("app").start_span("work").end()
if {one_hangs}:
    [queue.hurry() for queue in telemetry._queues]
    while all(queue.unsent for queue in telemetry._queues):
        time.sleep(0.01)
print(telemetry.shutdown(0.1 if {one_hangs} else 60))
"""


def run(collector, more="local=True", one_hangs=False, **env):
    return run_warm(APP.format(url=collector.url, more=more, one_hangs=one_hangs), **env)


def stored():
    return list(SpanStore().spans("process = 'null'"))


@contextmanager
def locked_store():
    SpanStore().check()
    with closing(sqlite3.connect(SpanStore().path)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def hanging(collector):
    released = threading.Event()
    collector.answer = lambda request: released.wait(60) and 200
    try:
        yield
    finally:
        released.set()


@pytest.mark.parametrize(
    ("more", "variable", "copies"), [("local=True", "", 1), ("", "true", 1), ("local=False", "true", 0), ("", "", 0)]
)
def test_a_client_writes_to_both_when_asked(collector, more, variable, copies):
    done = run(collector, more, HOOKSPAN_LOCAL=variable)
    assert (done.stdout, done.stderr) == ("True\n", "")
    assert (len(collector.spans), len(stored())) == (1, copies)


def test_a_client_stores_while_the_endpoint_hangs(collector):
    with hanging(collector):
        assert run(collector, one_hangs=True).stdout == "False\n"
    assert len(stored()) == 1


def test_a_client_sends_while_the_store_hangs(collector):
    with locked_store():
        done = run(collector, one_hangs=True)
    assert len(collector.spans) == 1
    assert "the local store did not get its copies" in done.stderr


@pytest.mark.parametrize(("variable", "copies"), [("true", 2), ("false", 0)])
def test_the_command_hooks_obey_the_variable_too(collector, monkeypatch, variable, copies):
    monkeypatch.setenv("HOOKSPAN_LOCAL", variable)
    configure(f'endpoint = "{collector.url}"')
    received(*TURN)
    assert (flush()[0], len(collector.spans), len(stored())) == (0, 2, copies)


@pytest.fixture
def a_turn_for_both(collector, monkeypatch):
    monkeypatch.setattr(deliver, "FLUSH_RETRIES", Retries(seconds=0))
    configure(f'endpoint = "{collector.url}"\nlocal = true')
    received(*TURN)


@pytest.mark.usefixtures("a_turn_for_both")
class TestHooks:
    def test_each_gets_every_span_once_when_the_endpoint_was_down(self, collector):
        collector.answer = lambda request: 503
        assert (flush()[0], len(stored())) == (1, 2)
        collector.answer = lambda request: 200
        assert [flush()[0], flush()[0]] == [0, 0]
        assert sorted(span.span_id.hex() for span in collector.spans) == sorted(span.span_id for span in stored())

    def test_each_gets_every_span_once_when_the_store_was_broken(self, collector):
        SpanStore().path.write_text("This is no database.")
        code, said = flush()
        assert (code, len(collector.spans)) == (1, 2)
        assert "2 spans stay in the spool for the local store" in said
        SpanStore().path.unlink()
        assert (flush()[0], len(stored()), len(collector.spans)) == (0, 2, 2)

    def test_the_store_does_not_wait_for_the_endpoint(self, collector):
        with ThreadPoolExecutor() as pool, hanging(collector):
            flushing = pool.submit(flush_in_a_process)
            wait_for(lambda: len(stored()) == 2)
            assert not flushing.done()

    def test_the_endpoint_does_not_wait_for_the_store(self, collector):
        with ThreadPoolExecutor() as pool:
            with locked_store():
                flushing = pool.submit(flush_in_a_process)
                wait_for(lambda: len(collector.spans) == 2)
            assert (flushing.result()[0], len(stored())) == (0, 2)

    def test_doctor_names_both(self, collector):
        report = json.loads(cli("doctor", "--json").stdout)
        assert (report["destination"], report["local_copy"]) == (collector.url, str(home() / "traces.db"))
