"""Cache misses and the sizes of results in logs, where any time can pass between two calls."""

import pytest

from history.logs import imported, prompt, reply, write
from hookspan.store.spans import SpanStore


def counted(line, *, read=0, written=0, fresh=3, for_an_hour=0):
    lifetimes = {"ephemeral_5m_input_tokens": written - for_an_hour, "ephemeral_1h_input_tokens": for_an_hour}
    line["message"]["usage"] |= {
        "input_tokens": fresh,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": lifetimes,
    }
    return line


@pytest.fixture
def spans_of(tmp_path):
    def spans_of(*lines):
        imported(write(tmp_path / "projects" / "shop" / "s1.jsonl", *lines))
        return list(SpanStore().spans("1 ORDER BY start"))

    return spans_of


@pytest.fixture
def miss_of(spans_of):
    """What the second of two turns says of its cache."""

    def miss_of(first, second, *, after=10, day=1, diagnostics=None):
        answer = counted(reply(after + 1, 10, day=day), **second)
        answer["message"]["diagnostics"] = diagnostics
        spans = spans_of(prompt(0), counted(reply(1, 10), **first), prompt(after, day=day), answer)
        _, chat = [span for span in spans if span.name.startswith("chat")]
        prefix = "hookspan.cache."
        return {name.removeprefix(prefix): value for name, value in chat.attributes.items() if name.startswith(prefix)}

    return miss_of


@pytest.mark.parametrize(
    ("for_an_hour", "idle", "reason"),
    [
        (0, {"after": 290}, "unknown"),
        (0, {"after": 310}, "expired"),
        (30_000, {"after": 3500}, "unknown"),
        (30_000, {"day": 2}, "expired"),
        (10_000, {"after": 310}, "expired"),
    ],
)
def test_a_cache_expires_after_the_time_that_it_was_written_for(miss_of, for_an_hour, idle, reason):
    miss = miss_of({"written": 30_000, "for_an_hour": for_an_hour}, {"read": 10_000, "written": 20_500}, **idle)
    assert (miss["miss_reason"], miss["missed_tokens"], miss["miss_inferred"]) == (reason, 20_000, True)


@pytest.mark.parametrize(
    ("again", "usd_a_million"),
    [({"written": 31_000}, 3.75), ({"written": 31_000, "for_an_hour": 31_000}, 6), ({"fresh": 31_000}, 3)],
)
def test_a_miss_costs_what_was_paid_above_a_read_and_new_text_is_no_part_of_it(miss_of, again, usd_a_million):
    miss = miss_of({"written": 30_000}, again)
    assert miss["miss_cost.usd"] == pytest.approx(30_000 * (usd_a_million - 0.3) / 1e6)


@pytest.mark.parametrize(
    ("first", "second", "after", "missed"),
    [
        pytest.param({"written": 1500}, {"written": 1600}, 10, 1500, id="all of a short cache"),
        pytest.param({"written": 30_000}, {"read": 28_500, "written": 1600}, 400, 1500, id="an end that expired"),
        pytest.param({"written": 30_000}, {"read": 28_500, "written": 1600}, 10, None, id="a reworded end"),
        pytest.param({"written": 30_000}, {"read": 30_000, "written": 90_000}, 400, None, id="new text"),
        pytest.param({"fresh": 30_000}, {"fresh": 31_000}, 400, None, id="a gateway that never caches"),
    ],
)
def test_what_counts_as_a_miss(miss_of, first, second, after, missed):
    assert miss_of(first, second, after=after).get("missed_tokens") == missed


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"type": "tools_changed", "cache_missed_input_tokens": 29_000}, ("tools_changed", 29_000, None)),
        ({"type": "system_changed"}, ("system_changed", 30_000, None)),
        ({"type": "previous_message_not_found"}, ("expired", 30_000, True)),
    ],
)
def test_the_apis_own_reason_goes_first(miss_of, stated, expected):
    miss = miss_of({"written": 30_000}, {"written": 31_000}, after=400, diagnostics={"cache_miss_reason": stated})
    assert (miss["miss_reason"], miss["missed_tokens"], miss.get("miss_inferred")) == expected


@pytest.mark.parametrize(
    ("said", "result", "expected"),
    [
        pytest.param([], "x" * 40_000, pytest.approx(10_000, rel=0.01), id="a large result"),
        pytest.param([], "Created.", None, id="a result that the output may dwarf"),
        pytest.param([{"type": "thinking", "thinking": ""}], "x" * 40_000, None, id="thinking of unknown length"),
    ],
)
def test_a_result_after_an_output_that_an_old_cli_never_counted(spans_of, said, result, expected):
    assert result_tokens(spans_of, said, result, output_tokens=1) == expected


@pytest.mark.parametrize(("said", "output_tokens"), [([], 392), ([{"type": "text", "text": "Look."}], 80)])
def test_a_count_that_no_stream_opens_with_is_final_without_a_stop_reason(spans_of, said, output_tokens):
    assert result_tokens(spans_of, said, "Created.", output_tokens=output_tokens) == 10_060 - output_tokens


def result_tokens(spans_of, said, result, *, output_tokens):
    use = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "cat a"}}
    blocks = [reply(1, 1, part, stop=None, uuid=part["type"]) for part in said]
    blocks.append(reply(1, output_tokens, use, stop=None, uuid="call"))
    spans = spans_of(
        prompt(0),
        *(counted(block, written=5000) for block in blocks),
        prompt(2, [{"type": "tool_result", "tool_use_id": "toolu_1", "content": result}]),
        counted(reply(3, 10), read=5000, written=10_060),
    )
    (call,) = [span for span in spans if span.name.startswith("execute_tool")]
    return call.attributes.get("hookspan.tool.result_tokens")
