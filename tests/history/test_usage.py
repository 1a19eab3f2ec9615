"""The bill by anything: whatever it is grouped by, and whatever became of the spans, the total is the same."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from agents.support import TURN, configure, flushed, home, received
from history.logs import bill, call, imported, prompt, reply, write
from history.test_overlap import nanoseconds
from hookspan import _names as names
from hookspan.export.local import stored
from hookspan.store.spans import SpanStore, StoredSpan
from hookspan.store.usage import GROUPS
from support import cli
from test_formats import restore

AMOUNTS = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd"
SECOND = 10**9


def charge(model, output, cost):
    return dict(zip(("model", *AMOUNTS), (model, output * 10, output, output * 5, output, cost), strict=True))


def turn(number, *charges, conversation="c1", resource=None, **attributes):
    """It runs from second `number` * 100, for 50 seconds."""
    attributes = {
        "hookspan.turn.origin": "user",
        "hookspan.turn.charges": json.dumps(charges or [charge("claude-opus-4-1", number, number / 100)]),
        "gen_ai.conversation.id": conversation,
        "session.id": conversation,
        "gen_ai.agent.name": "bot",
        "input.value": f"private words {number}",
        **attributes,
    }
    times = number * 100 * SECOND, (number * 100 + 50) * SECOND
    ids = f"{number:032x}", f"turn{number}", None
    return StoredSpan(*ids, "invoke_agent bot", *times, service="shop", attributes=attributes, resource=resource or {})


def chat(number, second, agent, output, cost, model="claude-opus-4-1", parent="subagent"):
    attributes = {
        "hookspan.chat.timing": "observed",
        "gen_ai.conversation.id": "c1",
        "gen_ai.agent.name": agent,
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": output * 10,
        "gen_ai.usage.output_tokens": output,
    }
    if cost is not None:
        attributes["hookspan.chat.cost.usd"] = cost
    ids = f"{number:032x}", f"chat{second}", parent
    return StoredSpan(*ids, f"chat {model}", second * SECOND - 1, second * SECOND, attributes=attributes)


def rows(*arguments):
    done = cli("usage", "--json", *arguments)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def assert_one_total(*attributes, where=()):
    totals = [
        [sum(row[name] or 0 for row in rows("--by", by, *where)) for name in AMOUNTS] for by in (*GROUPS, *attributes)
    ]
    assert totals[0][0] > 0
    assert totals == [pytest.approx(totals[0], abs=1e-9)] * len(totals)


def prune():
    with closing(sqlite3.connect(home() / "traces.db")) as db, db:
        db.execute("DELETE FROM spans")


def test_rows_compare_two_releases_after_their_traces_are_pruned():
    old, new = {"service.version": "1.0"}, {"service.version": "1.1"}
    SpanStore().add([turn(1, resource=old), turn(3, resource=old), turn(9, resource=new), turn(2)])
    prune()
    columns = "service.version", "turns", "cost_per_turn_usd", "cache_hit_rate"
    assert [[row[name] for name in columns] for row in rows("--by", "service.version")] == [
        ["1.1", 1, 0.09, 0.5],
        ["1.0", 2, 0.02, 0.5],
        [None, 1, 0.02, 0.5],
    ]
    assert_one_total("service.version", "service.name")
    SpanStore().database.compact()
    assert b"private words" not in SpanStore().path.read_bytes()


@pytest.mark.parametrize("order", [1, -1])
def test_a_background_subagent_is_in_the_turn_that_was_billed_for_it(order):
    spans = [
        chat(1, 110, "bot", 10, 0.1, parent="turn1"),
        chat(1, 120, "bot", 3, 0.03),  # A subagent may have its parent's name.
        turn(1, charge("claude-opus-4-1", 13, 0.13), tenant="a"),
        chat(1, 170, "scout", 20, 0.2),
        turn(2, charge("claude-opus-4-1", 25, 0.3), tenant="b"),
        chat(1, 270, "scout", 99, 0.99),  # No turn has been billed for it yet.
    ]
    for span in spans[::order] * 2:
        SpanStore().add([span])
    prune()
    assert bill("subagent") == {None: 15, "scout": 20, "bot": 3}
    assert bill("subagent", "--where", "tenant=b", of="cost_usd") == pytest.approx({"scout": 0.2, None: 0.1})
    assert bill("tenant", "--where", "subagent=scout") == {"b": 20}
    assert_one_total("tenant")
    assert_one_total("tenant", where=("--where", "tenant=a"))
    total = next(line for line in cli("usage", "--by", "subagent").stdout.splitlines() if line.startswith("Total"))
    assert total.split()[6:] == ["2", "$0.22", "$0.43"]


def test_subagents_never_get_more_than_was_billed_nor_a_price_that_is_not_known():
    billed = charge("claude-opus-4-1[1m]", 30, 0.15), charge("our-7b", 10, None), charge("new-model", 8, 0.8)
    calls = [
        chat(1, 110, "a", 10, 0.1),
        chat(1, 111, "b", 20, 0.2),
        chat(1, 112, "local", 7, None, model="our-7b"),
        chat(1, 113, "early", 2, None, model="new-model"),
    ]
    SpanStore().add([*calls, turn(1, *billed)])
    costs = {"a": 0.05, "b": 0.1, "local": None, "early": 0.2, None: 0.6}
    assert bill("subagent", of="cost_usd") == pytest.approx(costs)
    assert bill("subagent", of="unpriced_models")["local"] == ["our-7b"]
    assert_one_total()


def test_a_turn_counts_toward_the_skills_that_it_loaded():
    def load(number, skill):
        attributes = {"hookspan.skill.name": skill, "gen_ai.conversation.id": "c1"}
        at = (number * 100 + 1) * SECOND
        return StoredSpan(f"{number:032x}", skill, f"turn{number}", "execute_tool Skill", at, at, attributes=attributes)

    by_command = {"hookspan.skill.name": "pdf"}
    SpanStore().add([turn(1, **by_command), load(2, "pdf"), turn(2), load(4, "docx"), turn(4, **by_command), turn(8)])
    prune()
    assert bill("skill") == {"pdf": 3, "docx, pdf": 4, None: 8}
    assert bill("agent", "--where", "skill=pdf") == {"bot": 7}


VALUES = [7, 7.5, True, False, ["x", "y"], "a=b", 'it\'s "so"', "100%", "1000", "a_c", "abc", "é\ud800", "z" * 999]


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        *[("7", [1]), ("7.0", [1]), ("7.50", [2]), ("true", [3]), ("False", [4]), ("1", []), ("sNaN", [])],
        *[("y", [5]), ("x,y", [5]), ('["x", "y"]', [5]), ("a=b", [6]), ('it\'s "so"', [7]), ("' OR 1 --", [])],
        *[("100%", [8]), ("a_c", [10]), ("ABC", []), ("*", []), ("é?", [12]), ("z" * 999, [13]), ("", [14])],
    ],
    ids=lambda value: str(value)[:12],
)
def test_where_takes_a_value_as_it_is_typed(typed, numbers):
    name = 'app."odd name"[0]'
    SpanStore().add([turn(number, **{name: value}) for number, value in enumerate(VALUES, 1)] + [turn(14)])
    where = "--where", f"{name}={typed}"
    assert sum(row["output_tokens"] for row in rows(*where)) == sum(numbers)
    assert [int(each["trace_id"], 16) for each in json.loads(cli("traces", "--json", *where).stdout)] == numbers


def test_a_group_keeps_its_type_and_all_conditions_must_hold():
    values = [7, True, ["x", "y"], float("nan")]
    SpanStore().add([turn(number, tier=value, turns=number % 2) for number, value in enumerate(values, 1)])
    assert [row["group"] for row in rows("--by", "tier")] == ["nan", ["x", "y"], True, 7]
    assert [(row["group"], row["turns"]) for row in rows("--by", "turns")] == [(0, 2), (1, 2)]
    assert bill("agent", "--where", "turns=1", "--where", "tier=x") == {"bot": 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["usage", "--by", "tennant"], "Did you mean tenant?"),
        (["usage", "--where", "version=1"], "Did you mean service.version"),
        (["traces", "--where", "Tenant=a"], "Did you mean tenant?"),
        (["traces", "--where", "tenant"], "NAME=VALUE"),
        (["usage", "--where", "=a"], "NAME=VALUE"),
        (["usage", "--by", "input.value"], "is content"),
        (["usage", "--by", "hookspan.cost.usd"], "is an amount"),
    ],
)
def test_a_wrong_name_is_explained(arguments, message):
    SpanStore().add([turn(1, tenant="a", resource={"service.version": "1"})])
    done = cli(*arguments)
    assert done.exit_code == 1
    assert message in done.output


@pytest.mark.parametrize("where", ["attributes", "resource"])
def test_a_forgotten_user_stays_in_the_total_and_in_no_attribute(where):
    about = {"user.id": "ann-4242", "mail": "ann-4242@example.com"}
    hers = turn(1, **about) if where == "attributes" else turn(1, resource=about)
    SpanStore().add([hers, chat(1, 110, "scout", 1, 0.01), turn(2, conversation="c2")])
    assert cli("forget", "--user", "ann-4242", "--yes").exit_code == 0
    assert SpanStore().trace(hers.trace_id) == []
    SpanStore().add([hers])  # A late copy.
    SpanStore().database.compact()
    assert b"ann-4242" not in SpanStore().path.read_bytes()
    assert (bill("mail"), bill("subagent")) == ({None: 3}, {"scout": 1, None: 2})
    assert_one_total("mail")


def test_releases_can_be_compared_after_their_turns_are_forgotten():
    old = turn(1, resource={"service.version": "1.0", "host.name": "anns-laptop"}, tenant="a")
    SpanStore().add([old, turn(2, resource={"service.version": "1.1"})])
    assert cli("forget", "--before", "1d", "--yes").exit_code == 0
    assert bill("service.version", "--where", "service.name=shop") == {"1.0": 1, "1.1": 2}
    assert bill("tenant") == bill("host.name") == {None: 3}


def test_a_compaction_is_billed_to_the_agent_that_was_compacted():
    def compaction(second, agent, output, cost, parent):
        span = chat(1, second, agent, output, None, parent=parent)
        attributes = span.attributes | {names.COMPACT_TRIGGER: "auto", names.COMPACT_COST: cost}
        del attributes[names.CHAT_TIMING]
        return replace(span, name="compact", attributes=attributes)

    own = compaction(110, "bot", 7, 0.07, parent="turn1")
    scouts = [chat(1, 120, "scout", 20, 0.2), compaction(130, "scout", 5, 0.05, parent="subagent")]
    SpanStore().add([own, *scouts, turn(1, charge("claude-opus-4-1", 40, 0.4))])
    assert bill("subagent") == {"scout": 25, None: 15}
    assert bill("subagent", of="cost_usd") == pytest.approx({"scout": 0.25, None: 0.15})
    assert_one_total()


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_a_subagent_that_came_by_two_ways_counts_once(tmp_path, is_imported_first):
    logs = tmp_path / "logs"
    write(logs / "s1.jsonl", prompt(1), reply(9, 40))
    write(logs / "s1" / "subagents" / "agent-own.jsonl", prompt(3), reply(5, 10))
    whole = replace(turn(1, charge("claude-opus-4-1", 50, 0.5), conversation="s1"), start=nanoseconds(1))
    part = chat(1, 0, "scout", 10, 0.1)
    part.attributes[names.CONVERSATION_ID] = "s1"
    if is_imported_first:
        imported(logs)
    SpanStore().add([replace(part, start=nanoseconds(3), end=nanoseconds(5)), replace(whole, end=nanoseconds(10))])
    imported(logs)
    assert bill("subagent") == {"scout": 10, None: 40}
    assert_one_total()


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_turn_that_an_import_completes_keeps_what_the_application_knew(tmp_path, is_pruned):
    cut_off = {"error.type": "interrupted", "hookspan.cost.estimated": True, "tenant": "a"}
    live = turn(1, conversation="s1", resource={"service.version": "1.0"}, **cut_off)
    SpanStore().add([replace(live, start=nanoseconds(1), end=nanoseconds(3))])
    if is_pruned:
        prune()
    configure('[resource_attributes]\n"service.version" = "2.0"')
    imported(write(tmp_path / "logs" / "s1.jsonl", prompt(1), *call(2, "ls"), reply(9, 40)))
    assert (bill("tenant"), bill("service.version"), bill("service.name")) == ({"a": 41}, {"1.0": 41}, {"shop": 41})


def test_each_way_in_brings_its_resource(tmp_path):
    span = TracerProvider(resource=Resource({"team": "client"})).get_tracer("test").start_span("invoke_agent")
    span.set_attribute("hookspan.turn.origin", "user")
    span.end()
    SpanStore().add([stored(span)])
    configure('[resource_attributes]\nteam = "hooks"')
    received(*TURN)
    flushed()
    configure('[resource_attributes]\nteam = "import"')
    imported(write(tmp_path / "logs" / "other.jsonl", prompt(1, sessionId="other"), reply(2, 5)))
    assert bill("team", of="turns") == {"client": 1, "hooks": 1, "import": 1}


def test_a_subagents_share_is_replaced_when_its_turn_is_imported_again(tmp_path):
    logs = tmp_path / "logs"
    write(logs / "s1.jsonl", prompt(1), reply(9, 4))
    own = write(logs / "s1" / "subagents" / "agent-own.jsonl", prompt(3), reply(5, 100))
    imported(logs)
    write(own, reply(6, 20), mode="a")
    imported(logs)
    assert bill("subagent") == {"subagent": 120, None: 4}


@pytest.mark.parametrize("sample", ["traces-1.sql", "traces-2.sql"])
def test_an_old_store_can_be_grouped_by_anything(sample):
    restore(sample, "traces.db")
    assert list(bill("hookspan.turn.origin")) == ["user"]
    assert sum(bill("day", of="turns").values()) == len(json.loads(cli("traces", "--json").stdout))
    assert_one_total("hookspan.turn.origin")


def test_an_old_store_whose_traces_were_pruned_keeps_what_its_bill_knew():
    restore("traces-2.sql", "traces.db")
    prune()
    assert bill("user.id") == {"ann": 310, None: 126}
    assert_one_total("user.id")
