"""A busy store is a reason to wait, and nobody keeps it busy for long."""

import sqlite3
import threading
from contextlib import closing

import pytest

from export.test_store import listed, turn
from history.logs import bill, imported, prompt, reply, write
from hookspan.forgetting.erasing import Eraser
from hookspan.forgetting.scope import Request
from hookspan.store import database, spans
from hookspan.store.database import Database, StoreBusyError
from hookspan.store.spans import SpanStore
from support import cli
from warm import run_warm

START = """
import os, sys, threading, time, hookspan
from opentelemetry import trace
from hookspan.export import providers, senders
from hookspan.store.spans import SpanStore

def turn():
    trace.get_tracer("app").start_span("turn", attributes={"hookspan.turn.origin": "user"}).end()

def in_child(count):
    '''Forks that many. Returns True in each of them, and False in the parent once they have all exited.'''
    children = []
    for _ in range(count):
        children.append(os.fork())
        if children[-1] == 0:
            return True
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * count
    return False
"""
LOCK = """
import sqlite3
SpanStore().check()
other = sqlite3.connect(SpanStore().path, check_same_thread=False)
other.execute("BEGIN IMMEDIATE")
"""


def stored():
    return len(listed("-n", 10_000))


def test_many_processes_write_at_once():
    code = """
if in_child(8):
    telemetry = hookspan.configure()
    for _ in range(20):
        turn()
        assert telemetry.flush(60)
"""
    done = run_warm(START + code)
    assert (done.returncode, len(done.stderr.splitlines()), stored()) == (0, 8, 160)


def test_sixteen_processes_that_exit_at_once_lose_nothing_however_slow_the_machine():
    code = """
providers.EXIT_SECONDS = 0
if in_child(16):
    hookspan.configure()
    for _ in range(20):
        turn()
"""
    done = run_warm(START + code)
    assert (done.returncode, "dropped" in done.stderr, stored()) == (0, False, 320)


def test_workers_that_are_forked_during_a_write_can_write():
    code = """
is_writing = threading.Event()
insert = SpanStore.insert

def slowly(*arguments):
    SpanStore.insert = insert
    is_writing.set()
    time.sleep(0.2)
    insert(*arguments)

SpanStore.insert = slowly
telemetry = hookspan.configure()
turn()
is_writing.wait()
if in_child(8):
    turn()
    os._exit(not telemetry.flush(20))
"""
    done = run_warm(START + code)
    assert (done.returncode, stored()) == (0, 9), done.stderr


def test_a_client_outwaits_a_lock_that_outlasts_its_attempts_and_the_backends_time():
    code = """
senders._STORE_PATIENCE = providers.EXIT_SECONDS = 0
hookspan.configure()
turn()
(unlocking := threading.Timer(0.4, other.close)).daemon = True
unlocking.start()
"""
    done = run_warm(START + LOCK + code)
    assert ("dropped" in done.stderr, stored()) == (False, 1)


def test_a_store_that_stays_locked_is_named_and_holds_up_neither_a_fork_nor_the_exit_for_good():
    code = """
senders._STORE_PATIENCE = providers.EXIT_SECONDS = 0
providers._STORE_EXIT_SECONDS = 0.1
telemetry = hookspan.configure()
turn()
while not telemetry._queues[0].problem:
    time.sleep(0.01)
if in_child(1):
    os._exit(0)
"""
    done = run_warm(START + LOCK + code)
    assert (
        f"dropped 1 spans: it waited for the local store and gave up: another process keeps {SpanStore().path}"
        in done.stderr
    )


def test_a_writer_waits_for_another_as_long_as_its_patience():
    SpanStore().check()
    with closing(sqlite3.connect(SpanStore().path, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreBusyError, match="locked"):
            SpanStore(patience=0.05).add(turn(1))
        threading.Timer(0.1, other.rollback).start()
        SpanStore().add(turn(2))
    assert listed() == [2]


def test_a_reused_connection_keeps_no_lock_and_no_half_of_a_write():
    store = SpanStore()
    with store.database.reusing_connections():
        store.add([*turn(1), *turn(2)])
        with pytest.raises(KeyError), store.database.writing() as db:
            db.execute("DELETE FROM spans")
            raise KeyError
        next(store.spans("1"))  # This query is left half read.
        store.add(turn(3))
        SpanStore(patience=0).add(turn(4))
    assert listed() == [4, 3, 2, 1]


@pytest.fixture
def stop_at(monkeypatch):
    """Makes each step a transaction of its own, and fails the transaction with the given number."""
    monkeypatch.setattr(database, "STEP_SECONDS", 0)
    monkeypatch.setattr(database, "_LONGEST_NAP", 0)
    writing = Database.writing

    def stop_at(number):
        numbers = iter(range(1000))

        def or_fail(self):
            if next(numbers) == number:
                raise StoreBusyError("stopped")
            return writing(self)

        monkeypatch.setattr(Database, "writing", or_fail)

    return stop_at


@pytest.mark.parametrize("number", range(5))
def test_forgetting_can_be_stopped_between_any_two_steps(stop_at, number):
    SpanStore().add([*turn(1), *turn(2), *turn(3, session="other")])
    eraser = Eraser(SpanStore().path.parent)
    stop_at(number)
    with pytest.raises(StoreBusyError):
        eraser.erase(Request(session="s1"))
    eraser.erase(Request(session="s1"))
    assert (listed(), len(list(SpanStore().spans("1")))) == ([3], 2)
    assert "s1" not in bill("session")


@pytest.mark.parametrize("number", range(1, 5))
def test_an_import_can_be_stopped_between_any_two_steps(stop_at, tmp_path, number):
    log = write(tmp_path / "s1.jsonl", prompt(0), reply(1, 5), prompt(2), reply(3, 7))
    stop_at(number)
    assert cli("import", log).exit_code == 1
    imported(log)
    assert (bill(), len(list(SpanStore().spans("1")))) == ({"s1": 12}, 4)


def test_a_lowered_cap_is_reached_in_steps(stop_at, monkeypatch):
    monkeypatch.setattr(spans, "STEP_SECONDS", 0)
    SpanStore().add([span for number in range(1, 7) for span in turn(number, text="x" * 130_000)])
    monkeypatch.setenv("HOOKSPAN_STORE_MAX_MB", "1")
    stop_at(1)
    with pytest.raises(StoreBusyError):
        SpanStore().add(turn(7))
    assert listed() == [7, 6, 5, 4, 3, 2]
    SpanStore().add(turn(8))
    assert listed() == [8, 7, 6, 5, 4]  # Three large turns fit in a megabyte.
