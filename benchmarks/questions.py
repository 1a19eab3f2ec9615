"""`findings` and `usage --by` an attribute, on a store of 100,000 spans."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hookspan import _names as names
from hookspan.store.spans import SpanStore, StoredSpan
from timing import command, interleaved

SESSIONS = 200
TURNS = 10
CALLS = 16  # With their chats and hooks, one more chat and the turn itself, these make 50 spans.
MODEL = "claude-opus-4-6"
TEXT = "x" * 2000
SECOND = 10**9
FIRST_START = 1_780_000_000 * SECOND


def turn_of(session, turn):
    """Each session has a cache miss, a loop, ten failed calls, and a large result that stays to its end."""
    trace_id = f"{session * TURNS + turn + 1:032x}"
    began = FIRST_START + (session * TURNS + turn) * 100 * SECOND
    shared = {names.CONVERSATION_ID: f"session-{session}", names.AGENT_NAME: "bench", "tenant": f"t{session % 20}"}
    spans = []

    def add(name, parent, attributes, **more):
        start = began + len(spans) * SECOND
        span_id = f"{len(spans) + 1:016x}"
        end = start + SECOND // 2
        spans.append(StoredSpan(trace_id, span_id, parent, name, start, end, attributes=shared | attributes, **more))
        return span_id

    def add_chat(number):
        context = 30_000 + (turn * (CALLS + 1) + number) * 500
        chat = {
            names.RESPONSE_ID: f"msg_{trace_id}_{number}",
            names.INPUT_TOKENS: context,
            names.CACHE_READ_TOKENS: context - 500,
            names.CACHE_WRITE_TOKENS: 500,
            names.OUTPUT_TOKENS: 100,
            names.CHAT_COST: 0.04,
            names.INPUT_MESSAGES: TEXT,
        }
        if (turn, number) == (5, 0):
            chat |= {names.CACHE_MISS_REASON: "expired", names.CACHE_MISSED_TOKENS: 9000, names.CACHE_MISS_COST: 0.05}
        add(f"chat {MODEL}", root, chat)

    bill = {names.TURN_ORIGIN: "user", names.COST: 0.68, names.INPUT_TOKENS: 900_000, names.OUTPUT_TOKENS: 1700}
    root = add("invoke_agent bench", None, bill)
    for number in range(CALLS):
        add_chat(number)
        call = {
            names.TOOL_CALL_ID: f"toolu_{trace_id}_{number}",
            names.TOOL_ARGUMENTS: json.dumps({"command": "make"}),
            names.TOOL_RESULT: TEXT,
            names.TOOL_OUTCOME: "ok",
            names.TOOL_RESULT_TOKENS: 400,
        }
        failure = {}
        if number == 7:
            call[names.TOOL_OUTCOME] = "error"
            failure = {"failed": True, "description": f"Exit code 2\nNo rule to make target {trace_id}"}
        if (turn, number) == (0, 0):
            call[names.TOOL_RESULT_TOKENS] = 20_000
        if turn == 3 and number in (2, 3):
            call[names.TOOL_REPEATS] = number
        call_id = add("execute_tool Bash", root, call, **failure)
        hook = {names.HOOK_EVENT: "PostToolUse", names.HOOK_CALLBACK: "audit", names.INPUT_VALUE: TEXT}
        add("hook PostToolUse audit", call_id, hook)
    add_chat(CALLS)
    return spans


def questions():
    with tempfile.TemporaryDirectory() as home:
        store = SpanStore(Path(home))
        for session in range(SESSIONS):
            store.add([span for turn in range(TURNS) for span in turn_of(session, turn)])
        assert list(store.rows("SELECT count(*) FROM spans")) == [(100_000,)]

        env = os.environ | {"HOOKSPAN_HOME": home}
        findings = sys.executable, "-m", "hookspan", "findings"
        usage = sys.executable, "-m", "hookspan", "usage", "--by", "tenant"
        found = json.loads(subprocess.check_output([*findings, "--json"], env=env))
        counts = {finding["kind"]: finding["count"] for finding in found}
        assert counts == {"cache_miss": SESSIONS, "large_result": SESSIONS, "loop": 3, "tool_error": SESSIONS * TURNS}
        assert len(json.loads(subprocess.check_output([*usage, "--json"], env=env))) == 20
        medians = interleaved(7, findings=command(*findings, env=env), usage=command(*usage, env=env))
    yield "hookspan findings with 100,000 spans stored, ms", medians["findings"], 1000
    yield "hookspan usage --by an attribute on the same, ms", medians["usage"], 1000
