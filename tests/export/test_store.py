import json
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from hookspan.store.database import StoreError
from hookspan.store.spans import SpanStore, StoredSpan
from support import cli
from warm import run_warm

WRITER = """
    import sys, hookspan
    from opentelemetry import trace
    telemetry = hookspan.configure()
    for n in range(int(sys.argv[1])):
        attributes = {"hookspan.turn.origin": "user", "text": "word " * int(sys.argv[2])}
        trace.get_tracer("app").start_span("turn", attributes=attributes).end()
        telemetry.flush(60)
"""


def turn(number, session="s1", fails=False, text="hello"):
    attributes = {"hookspan.turn.origin": "user", "session.id": session, "input.value": text}
    billed = {"gen_ai.usage.input_tokens": 1200, "gen_ai.usage.output_tokens": 34, "hookspan.cost.usd": 0.0123}
    trace_id, start = f"{number:04x}".ljust(32, "f"), number * 10**9
    return [
        StoredSpan(trace_id, "b", "a", f"execute_tool {text}", start, start + 10**8, fails, text if fails else None),
        StoredSpan(trace_id, "a", None, "invoke_agent bot", start, start + 10**9, attributes=attributes | billed),
    ]


def listed(*options):
    return [int(row["trace_id"][:4], 16) for row in json.loads(cli("traces", "--json", *options).stdout)]


def test_turns_are_listed_newest_first_and_filtered():
    SpanStore().add([*turn(1, fails=True), *turn(2, session="s2"), *turn(3)])
    assert (listed(), listed("--failed"), listed("--session", "s1"), listed("-n", 1)) == ([3, 2, 1], [1], [3, 1], [3])
    assert cli("traces").stdout.splitlines()[-1].split()[-5:] == ["1200", "34", "$0.0123", "1", "hello"]


def test_show_draws_the_latest_trace_or_the_one_named():
    SpanStore().add([*turn(1, text="older"), *turn(2, text="newer")])
    assert "└─ execute_tool newer" in cli("show").stdout
    assert "session.id" not in cli("show").stdout
    assert "session.id = s1" in cli("show", "--details").stdout
    assert [span["name"] for span in json.loads(cli("show", "0001", "--json").stdout)] == [
        "execute_tool older",
        "invoke_agent bot",
    ]
    for prefix, complaint in ("000", "Several traces"), ("abc", "No trace abc"), ("latest", "no such session or call"):
        assert (cli("show", prefix).exit_code, complaint in cli("show", prefix).output) == (1, True)


@pytest.mark.parametrize("command", [["traces"], ["show"], ["show", "--details"], ["show", "--json"]])
def test_text_from_a_trace_stays_text(command):
    SpanStore().add(turn(1, fails=True, text="[red]:smile:\x1b]0;x\x07\x9b\u202e"))
    printed = cli(*command).stdout
    assert "[red]:smile:" in printed
    assert not set(printed) & set("\x1b\x07\x9b\u202e")


def test_an_empty_store_says_so_and_is_not_created():
    assert "No traces in" in cli("traces").stdout
    assert (listed(), SpanStore().path.exists()) == ([], False)


def test_only_its_owner_can_read_it():
    (store := SpanStore()).add(turn(1))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store.path, store.path.parent)] == [0o600, 0o700]


def test_the_cap_drops_the_oldest_traces_whole(monkeypatch):
    monkeypatch.setenv("HOOKSPAN_STORE_MAX_MB", "1")
    for number in range(1, 41):
        SpanStore().add(turn(number, text="x" * 30_000))
    kept = listed("-n", 100)
    assert 10 < len(kept) < 20
    assert kept == list(range(40, 40 - len(kept), -1))
    assert len(SpanStore().trace(f"{kept[-1]:04x}")) == 2
    assert SpanStore().path.stat().st_size < 1_200_000
    assert [row["output_tokens"] for row in json.loads(cli("usage", "--json").stdout)] == [40 * 34]


def newer(path):
    SpanStore().add(turn(1))
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


def foreign(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE recipes (name)")


def truncated(path):
    SpanStore().add(turn(1, text="x" * 100_000))
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda path: path.write_text("my notes, not a database" * 10), "is corrupt"),
        (truncated, "is corrupt"),
        (newer, "has format 99"),
        (foreign, "not a file of hookspan's"),
    ],
)
def test_a_file_that_we_cannot_use_is_explained_and_never_written_over(spoil, complaint):
    path = SpanStore().path
    path.parent.mkdir()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=complaint):
        SpanStore().add(turn(2))
    assert (cli("traces").exit_code, complaint in cli("show").output) == (1, True)
    assert path.read_bytes() == before


def test_a_full_disk_is_logged_once_and_loses_nothing_stored():
    SpanStore().add(turn(1))
    done = run_warm(
        "\n    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))" + WRITER, 3, 50_000
    )
    assert (done.returncode, done.stderr.count("Is the disk full?"), listed()) == (0, 1, [1])


def test_a_store_of_format_1_opens_whole():
    (path := SpanStore().path).parent.mkdir()
    with closing(sqlite3.connect(path)) as db:
        db.executescript((Path(__file__).parents[1] / "formats" / "traces-1.sql").read_text())
    assert SpanStore().trace() == turn(1, fails=True)
    (row,) = json.loads(cli("usage", "--by", "session", "--json").stdout)
    assert (row["session"], row["input_tokens"], row["output_tokens"], row["cost_usd"]) == ("s1", 1200, 34, 0.0123)


def test_a_format_1_turn_from_command_hooks_gets_an_estimate():
    (path := SpanStore().path).parent.mkdir()
    sql = (Path(__file__).parents[1] / "formats" / "traces-1.sql").read_text()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            sql.replace(',"hookspan.cost.usd":0.0123', "").replace("execute_tool hello", "chat claude-haiku-4-5")
        )
    (row,) = json.loads(cli("usage", "--by", "model", "--json").stdout)
    assert (row["model"], row["cost_usd"], row["estimated"]) == ("claude-haiku-4-5", pytest.approx(0.00137), True)
