"""The rules on stored spans. Each case goes through both entry points, which must agree."""

import itertools
import json
import sqlite3
from dataclasses import replace

import pytest

from hookspan import _names as names
from hookspan import tools
from hookspan.agents.entries import CallResult
from hookspan.events import Failure
from hookspan.findings import findings_in, findings_of
from hookspan.store.spans import SpanStore, StoredSpan
from hookspan.turns.repeats import Repeats
from support import cli

SECOND = 10**9
MODEL = "claude-sonnet-4-5"  # For a million tokens: $3 fresh, $3.75 written, $0.30 read, and $15 of output.


class Session:
    """Writes spans one after another, into the latest turn."""

    ids = itertools.count(1)

    def __init__(self, name="session-a"):
        self.name = name
        self.spans = []
        self.now = 1_780_000_000.0
        self.turn()

    def turn(self, **attributes):
        self.trace = f"{next(self.ids):x}".rjust(32, "a")[::-1]
        self.run = None
        self.run = self.add("invoke_agent bot", {names.TURN_ORIGIN: "user", **attributes})

    def add(self, name, attributes, *, under=None, seconds=0.125, at=None, **more):
        start = at or self.now
        self.now = max(self.now, start + seconds)
        parent = under or self.run
        span = StoredSpan(
            trace_id=self.trace,
            span_id=f"{next(self.ids):016x}",
            parent_id=parent and parent.span_id,
            name=name,
            start=int(start * 8) * SECOND // 8,
            end=int((start + seconds) * 8) * SECOND // 8,
            attributes={names.CONVERSATION_ID: self.name} | {k: v for k, v in attributes.items() if v is not None},
            **more,
        )
        self.spans.append(span)
        return span

    def call(self, command=None, *, tool="Bash", error=None, outcome="ok", repeats=None, tokens=None, **more):
        attributes = {
            names.TOOL_CALL_ID: f"toolu_{next(self.ids)}",
            names.TOOL_ARGUMENTS: command and json.dumps({"command": command}),
            names.TOOL_OUTCOME: "error" if error else outcome,
            names.TOOL_REPEATS: repeats,
            names.TOOL_RESULT_TOKENS: tokens,
            names.TOOL_TIMING: more.pop("timing", "observed"),
            names.EXIT_CODE: more.pop("code", None),
        }
        failed = attributes[names.TOOL_OUTCOME] != "ok"
        return self.add(f"execute_tool {tool}", attributes, failed=failed, description=error, **more)

    def chat(self, *, read=0, written=0, scale=1, model=MODEL, **more):
        attributes = {
            names.RESPONSE_ID: f"msg_{next(self.ids)}",
            names.INPUT_TOKENS: read + written,
            names.CACHE_READ_TOKENS: read,
            names.CACHE_WRITE_TOKENS: written,
            names.OUTPUT_TOKENS: 100,
            names.CHAT_COST: scale and scale * (read * 0.3 + written * 3.75 + 100 * 15) / 1e6,
        }
        return self.add(f"chat {model}", attributes, **more)

    def miss(self, reason, cost):
        facts = {names.CACHE_MISS_REASON: reason, names.CACHE_MISSED_TOKENS: 5000, names.CACHE_MISS_COST: cost}
        return self.add(f"chat {MODEL}", facts)

    def hook(self, name, attributes=None, **more):
        facts = {names.HOOK_EVENT: "PreToolUse", names.HOOK_CALLBACK: name, **(attributes or {})}
        return self.add(f"hook PreToolUse {name}", facts, **more)


def found(*sessions):
    spans = [span for session in sessions for span in session.spans]
    store = SpanStore()
    store.add(spans)
    assert findings_in(store) == findings_of(reversed(spans))
    return findings_in(store)


def brief(*sessions):
    return [(finding.kind, finding.count) for finding in found(*sessions)]


@pytest.fixture
def session():
    return Session()


def test_a_healthy_run_gives_none(session):
    session.chat(written=9000)
    session.call("grep x a", error="Exit code 1", code=1)
    session.call("pytest", error="Exit code 1\n1 failed", code=1)
    session.call("pytest", error="Exit code 1\n1 failed", code=1, repeats=2)
    session.call("cat a", tokens=9999)
    for outcome in ["denied", "interrupted", "unknown"] * 3:
        session.hook("guard", {names.HOOK_DECISION: "deny"}, under=session.call("rm a", outcome=outcome))
    session.hook("guard", {names.ERROR_TYPE: "interrupted"}, failed=True, seconds=0.875)
    for _ in range(50):
        session.add("permission Bash", {names.HOOK_CALLBACK: "approve"}, seconds=0.25)
    session.add("permission Bash", {names.HOOK_CALLBACK: "approve"}, seconds=3)
    assert brief(session) == []
    assert (cli("findings").stdout, cli("findings", "--json").stdout) == ("No findings.\n", "[]\n")


def test_cache_misses_go_by_reason_and_the_dearest_leads(session):
    session.miss("never_heard_of", None)
    session.miss("model_changed", 0.5)
    dearest = session.miss("expired", 0.4)
    session.miss("expired", 0.2)
    findings = found(session)
    figures = [(each.reason, each.count, each.cost_usd) for each in findings]
    assert figures == [("expired", 2, 0.6), ("model_changed", 1, 0.5), ("never_heard_of", 1, None)]
    assert findings[0].span_id == dearest.span_id


@pytest.mark.parametrize("command", ["make", None])
def test_a_loop_is_not_also_a_tool_error(session, command):
    for _ in range(3):
        for number in None, 2, 3:
            session.call(command, error="Exit code 2\nno rule", repeats=number, seconds=2)
    assert [(each.kind, each.count, each.seconds) for each in found(session)] == [("loop", 3, 4)] * 3


def test_a_loop_costs_its_part_of_the_model_calls_that_asked_for_its_repeats(session):
    session.chat(written=9000)
    session.call("make", error="no rule")
    second = session.chat(read=9000, written=100, seconds=4)
    session.call("make", error="no rule", repeats=2, at=session.now - 1)  # While the response still streams.
    session.turn()
    third = session.chat(read=9100, written=200)
    session.chat(written=5000, under=session.add("invoke_agent scout", {}))  # It asked for none of them.
    session.call("ls")
    session.call("make", error="no rule", repeats=3)
    session.chat(read=9300)
    (loop,) = found(session)
    assert loop.cost_usd == pytest.approx(second.attributes[names.CHAT_COST] + third.attributes[names.CHAT_COST] / 2)


@pytest.mark.parametrize("scale", [None, 0])
def test_a_loop_has_no_cost_where_the_model_has_no_price(session, scale):
    for number in None, 2, 3:
        session.chat(read=9000, scale=scale)
        session.call("make", error="no rule", repeats=number)
    assert [(each.kind, each.cost_usd) for each in found(session)] == [("loop", None)]


@pytest.mark.parametrize(("failures", "expected"), [("..x.x", [None, 2, None, None, None]), ("xx.", [None, 2, None])])
def test_a_failure_does_not_repeat_a_success_with_the_same_text(failures, expected):
    repeats = Repeats()
    ends = {".": None, "x": Failure("tool_error", "text")}
    results = [CallResult(call_id="call", at=0, content="text", failure=ends[mark]) for mark in failures]
    assert [repeats.number_of(None, "WebFetch", {"url": "a"}, result) for result in results] == expected


def test_loops_that_take_turns_are_told_apart(session):
    for number in None, 2, 3, 4:
        session.call("ls", repeats=number, timing="inferred")
        session.call("pwd", repeats=number, timing="inferred")
    session.turn()
    session.call("ls", repeats=5, timing="inferred")
    figures = [(each.count, each.summary.split()[-1], each.seconds) for each in found(session)]
    assert figures == [(5, "ls", None), (4, "pwd", None)]


@pytest.mark.parametrize(
    ("tool", "template"),
    [
        ("Bash", "Exit code 1\ncat: {}.txt: No such file or directory"),
        ("Bash", "Exit code 1\nTraceback:\n  in {0}\nModuleNotFoundError: No module named '{0}'"),
        ("Edit", "<tool_use_error>String to replace not found in file.\nString: {}</tool_use_error>"),
        ("mcp__crm__get", "Order 7f3{0} not found at https://crm.example/{0}"),
    ],
)
def test_like_messages_are_one_finding(session, tool, template):
    for word in "one", "two", "three":
        session.call(tool=tool, error=template.format(word))
    session.call(tool=tool, error="Permission denied")
    session.call(tool="Other", error=template.format("one"))
    assert brief(session) == [("tool_error", 3)]


def test_failures_with_no_message_go_by_program_and_exit_code(session):
    for program in "test", "diff", "cmp":
        session.call(f"{program} a", error="Exit code 1", code=1)
    for code in 127, 127, 127, 2:
        session.call(outcome="error", code=code)
    assert [each.summary for each in found(session)] == ["Bash failed 3 times: exited with code 127"]


@pytest.mark.parametrize("scale", [1, 0.5])
def test_a_result_is_carried_by_its_own_agent_across_turns_until_a_compaction(session, scale):
    other = Session("session-b")
    session.chat(written=5000)
    session.call("cat log", tokens=10_000)
    session.chat(read=5000, written=10_100, scale=scale)
    helper = session.add("invoke_agent helper", {names.AGENT_ID: "a1"})
    session.chat(read=50_000, under=helper)
    session.add("compact", {}, under=helper)
    other.chat(read=50_000, at=session.now)
    first_trace = session.trace
    session.turn()
    session.chat(read=15_100, written=200, scale=scale)
    session.chat(written=15_500, scale=scale)  # The cache was lost.
    session.add("compact", {})
    session.chat(read=50_000)
    (finding,) = found(session, other)
    assert finding.cost_usd == pytest.approx(scale * 10_000 * (3.75 + 0.3 + 3.75) / 1e6)
    assert findings_in(SpanStore(), trace_ids=[first_trace]) == [finding]


@pytest.mark.parametrize("chat", [{"scale": None}, {"model": "my-local-model"}])
def test_no_cost_is_claimed_without_a_price(session, chat):
    session.call(tokens=20_000)
    session.chat(written=25_000, **chat)
    assert [(each.kind, each.cost_usd) for each in found(session)] == [("large_result", None)]


def test_a_failed_guard_leads_and_a_slow_one_has_its_time(session):
    session.miss("expired", 9.0)
    session.hook("overruled", {names.HOOK_DECISION: "deny"}, under=session.call())
    session.hook("slow", seconds=3, at=session.now)
    session.hook("slow", seconds=1, at=session.now - 2)
    session.hook("slow")
    session.turn(**{names.BROKEN_GUARDS: ["PreToolUse check.sh missing_script"]})
    figures = [(each.kind, each.count, each.seconds) for each in found(session)]
    assert figures == [("guard", 1, None), ("guard", 1, None), ("cache_miss", 1, None), ("guard", 2, 3)]


def test_waits_that_overlap_count_once_in_a_session(session):
    other = Session("session-b")
    began = session.now
    session.add("permission Bash", {}, at=began, seconds=20)
    session.add("permission Write", {names.HOOK_CALLBACK: "approve"}, at=began + 5, seconds=25)
    other.add("permission Bash", {}, at=began, seconds=10)
    question = session.call(tool="AskUserQuestion", seconds=9)
    session.add("permission AskUserQuestion", {}, under=question, at=session.now - 9, seconds=8)
    figures = [(each.kind, each.count, each.seconds) for each in found(session, other)]
    assert figures == [("waiting", 3, 40), ("waiting", 1, 8)]


@pytest.mark.parametrize("tool", tools._QUESTIONS)
def test_a_question_from_a_log_has_no_measured_seconds(session, tool):
    session.call(tool=tool, seconds=300, timing="inferred")
    assert [(each.kind, each.seconds) for each in found(session)] == [("waiting", None)]


def test_a_turn_that_came_by_two_ways_counts_once(session):
    session.miss("expired", 0.5)
    session.call("make", error="no rule")
    session.call("make all", error="no rule", tokens=10_000)
    session.chat(written=12_000)
    session.add("permission Bash", {}, seconds=20)
    once = [(each.kind, each.count, each.cost_usd, each.seconds) for each in findings_of(session.spans)]
    session.spans += [replace(span, trace_id="f" * 32) for span in session.spans]
    assert [(each.kind, each.count, each.cost_usd, each.seconds) for each in found(session)] == once


def test_the_command_takes_an_id_and_a_time(session):
    other = Session("session-b")
    session.miss("expired", 0.5)
    other.now += 10 * 86_400
    other.miss("compacted", 0.1)
    found(session, other)

    def reasons(*words):
        return [each["reason"] for each in json.loads(cli("findings", "--json", *words).stdout)]

    assert reasons() == ["expired", "compacted"]
    assert reasons("session-a") == reasons(session.trace[:12]) == ["expired"]
    assert reasons("--since", "2026-06-02") == ["compacted"]
    for words, cause in (["nobody"], "No trace nobody"), (["--since", "soon"], "'soon' is not"):
        result = cli("findings", *words)
        assert (result.exit_code, cause in result.stderr) == (1, True)


def test_the_pages_set_code_in_advice_as_code_and_leave_an_agents_backticks(session):
    for number in None, 2, 3:
        session.call("echo `date`", error="no rule", repeats=number)
    found(session)
    for command in ["show", session.trace], ["usage"]:
        page = cli(*command, "--html").stdout
        assert "<code>max_turns</code> bounds a loop." in page
        assert "3 times: echo `date`" in page


def test_a_cost_is_marked_if_it_may_be_an_estimate(session):
    session.turn(**{names.COST: 1.0, names.COST_ESTIMATED: True})
    session.miss("expired", 0.5)
    stated = Session("session-b")
    stated.now += 10 * 86_400
    stated.turn(**{names.COST: 1.0})
    stated.miss("expired", 0.25)
    found(session, stated)
    assert "x1  ~$0.50" in cli("findings", "session-a").stdout
    assert "x2  ~$0.75" in cli("findings").stdout
    assert "x1  $0.25" in cli("findings", "session-b").stdout
    assert "x1  $0.25" in cli("findings", "--since", "2026-06-02").stdout


def test_many_of_one_kind_do_not_bury_the_rest(session):
    for loop, number in itertools.product(range(10), [None, 2, 3]):
        session.call(f"ls {loop}", repeats=number)
    session.add("permission Bash", {}, seconds=20)
    assert len(found(session)) == 11
    printed = cli("findings").stdout
    assert "\n8. waiting x1  20.00 s" in printed
    assert printed.endswith("--json has: 3 loop.\n")


def test_what_was_forgotten_is_in_no_finding_and_no_index(session):
    session.call(tokens=20_000)
    session.chat(written=25_000)
    assert brief(session) == [("large_result", 1)]
    assert cli("forget", "--session", session.name, "--yes").exit_code == 0
    assert findings_in(SpanStore()) == []
    assert session.name.encode() not in SpanStore().path.read_bytes()


def test_an_empty_store_says_so_and_is_not_created():
    assert cli("findings").stdout.startswith("No traces in")
    assert cli("findings", "--json").stdout == "[]\n"
    assert not SpanStore().path.exists()


def test_an_agents_text_stays_text(session):
    for number in None, 2, 3:
        session.call("echo \x1b]0;hi\x07 [bold]\u202e\ud800", repeats=number)
    found(session)
    assert r"echo \x1b]0;hi\x07 [bold]\u202e\ud800" in cli("findings").stdout


def test_a_span_that_is_no_json_to_sqlite_is_still_stored(session):
    for name in "chat x", "execute_tool x", "hook x":
        session.add(name, {"mine": float("nan"), "huge": 10**30})
    assert brief(session) == []
    assert sqlite3.connect(SpanStore().path).execute("SELECT count(*) FROM spans").fetchone() == (4,)
