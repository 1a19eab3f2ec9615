"""What the release with format 2 wrote opens whole. The samples of format 1 are tested beside their stores."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from claude_agent_sdk import HookMatcher

from agents.support import flushed, home, tree
from files.repo import Repo, blame, by
from hookspan.store.imports import Imports
from hookspan.store.spans import SpanStore
from support import SDK, cli, verdict

FORMATS = Path(__file__).parent / "formats"
IMPORTED = "claude '72a92efa-9515-4895-8258-ee6bb2b7bb46'"


def restore(sample, name):
    home().mkdir(exist_ok=True)
    with closing(sqlite3.connect(home() / name)) as db:
        db.executescript((FORMATS / sample).read_text())


def rows_in(sample, query):
    """As the release wrote them, untouched by today's code."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((FORMATS / sample).read_text())
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(query)]


def printed(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def test_a_store_keeps_every_span():
    restore("traces-2.sql", "traces.db")
    written = rows_in("traces-2.sql", "SELECT * FROM spans")
    assert len(written) == 14
    for row in written:
        (span,) = [span for span in SpanStore().trace(row["trace_id"]) if span.span_id == row["span_id"]]
        for name in ("parent_id", "name", "start", "end", "failed", "description", "service", "project", "branch"):
            assert getattr(span, name) == row[name]
        for name in ("attributes", "events", "links", "process"):
            assert getattr(span, name) == json.loads(row[name])


@pytest.mark.parametrize("sample", ["traces-1.sql", "traces-2.sql"])
def test_each_trace_of_a_store_has_a_page_with_all_of_its_spans(sample):
    restore(sample, "traces.db")
    for row in rows_in(sample, "SELECT trace_id, count(*) AS spans FROM spans GROUP BY trace_id"):
        assert cli("show", "--html", row["trace_id"]).stdout.count("\nspan_id = ") == row["spans"]


def test_a_store_keeps_its_turns_and_bills():
    restore("traces-2.sql", "traces.db")
    turns = [(turn["prompt"], turn["user_id"], turn["errors"]) for turn in printed("traces")]
    assert turns == [("Count the stock", None, 1), ("Fix the till", "ann", 0)]
    columns = "user", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd"
    assert [[row[name] for name in columns] for row in printed("usage", "--by", "user")] == [
        ["ann", 8737, 310, 6793, 1238, pytest.approx(0.0178056)],
        [None, 3444, 126, 2706, 454, pytest.approx(0.0069202)],
    ]


def test_a_store_remembers_what_it_imported():
    restore("traces-2.sql", "traces.db")
    imports = Imports(SpanStore())
    assert imports.of(IMPORTED).stamp == "127551 1798517004182461268"
    assert list(imports.of(IMPORTED).turns) == ["turn:8d865971-7d20-498f-9de0-3d0ba0a45935"]
    chats = [span for span in SpanStore().trace("0dae58f5") if span.name.startswith("chat")]
    responses = {chat.attributes["gen_ai.response.id"] for chat in chats}
    assert len(responses) == 2
    assert imports.claim(IMPORTED, responses) == set()
    assert imports.claim("a fork", responses) == responses


def test_a_backlog_and_a_spool_deliver_their_spans_and_finish_their_turn():
    """One turn waits in the outbox. The next has its first events in the backlog, and its last in the spool."""
    restore("spool-2.sql", "spool.db")
    shutil.copytree(FORMATS / "spool-2", home() / "spool")
    spans = flushed()
    assert tree(spans) == [
        "invoke_agent claude",
        "  chat",
        "  execute_tool Bash",
        "  chat",
        "invoke_agent claude",
        "  execute_tool Bash !exit_code",
    ]
    delivered = {span.span_id: span for span in spans}
    for row in rows_in("spool-2.sql", "SELECT span FROM outbox"):
        waiting = json.loads(row["span"])
        span = delivered[waiting["span_id"]]
        assert (span.start, span.end, span.attributes) == (waiting["start"], waiting["end"], waiting["attributes"])
    turn, call = spans[-2:]
    assert (turn.attributes["input.value"], turn.attributes["output.value"]) == ("Close the shop", "It is stuck.")
    assert json.loads(call.attributes["gen_ai.tool.call.arguments"]) == {"command": "exit 7"}


def test_a_ledger_keeps_its_authors_and_their_words(tmp_path):
    repo = Repo(tmp_path / "shop", old="one\ntwo\nthree\nfour\n")
    (repo.path / "notes.py").write_text("total = add(\n    price,\n    tax,\n)\n")  # Formatted since.
    restore("lines-2.sql", "lines.db")
    with closing(sqlite3.connect(home() / "lines.db", isolation_level=None)) as db:
        for table in ("versions", "landmarks"):
            db.execute(f"UPDATE {table} SET checkout = ?", [bytes(repo.path)])
    assert by(repo.path / "old") == [None, None, None, "call_append"]
    assert by(repo.path / "notes.py") == ["call_write"] * 4
    line = blame(repo.path / "old")[-1]
    assert (line["agent"], line["model"], line["trace_id"][:8]) == ("till", "claude-opus-5-6", "394593f5")


@pytest.fixture
def vcr_cassette_dir(tmp_path):
    """A copy, so that no record mode can write over the sample."""
    shutil.copy(FORMATS / "cassette-1.agent.yaml", tmp_path)
    return str(tmp_path)


@pytest.mark.skipif(SDK != "0.2.205", reason="a cassette pins the hook fields of the SDK that recorded it")
@pytest.mark.vcr
@pytest.mark.default_cassette("cassette-1")
@pytest.mark.filterwarnings("error::hookspan.testing.StaleCassetteWarning")
def test_a_cassette_of_format_1_replays(traced_agent):
    async def no_removal(payload, call_id, context):
        if "rm " in payload["tool_input"]["command"]:
            return verdict("deny", "No.")
        return {}

    options = {"allowed_tools": ["Bash"], "hooks": {"PreToolUse": [HookMatcher(hooks=[no_removal])]}}
    run = traced_agent.run("Tidy up", **options)
    assert [(call.id, call.outcome) for call in run.calls] == [("call_echo", "ok"), ("call_remove", "denied")]
    assert run.answer == "It was refused."
    assert traced_agent.run("Thanks", **options).answer == "Any time."
