import json
import signal

import anyio
import pytest

from agents.runners import Claude
from collector import attributes
from history.logs import at, bill, call, imported, prompt, reply, write
from hookspan.export.local import stored
from hookspan.hooks.importing import workers
from hookspan.store.spans import SpanStore
from hookspan.testing import Reply
from support import agent, ask, bash, cli, counts, run_python, since_0_2


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "claude" / "projects" / "-home-ann-shop"


def stored_text():
    return json.dumps([vars(span) for span in SpanStore().spans("1")])


def test_old_counts_are_lower_bounds_and_each_kind_of_subagent_counts_once(logs):
    growing = [reply(2, count, stop=None, id="grows") for count in (1, 70)]
    progress = {
        "type": "progress",
        "timestamp": at(4),
        "data": {"type": "agent_progress", "agentId": "p", "message": reply(4, 2000)},
    }
    twice = progress | {"data": {"type": "agent_progress", "agentId": "flat", "message": reply(5, 300)}}
    inline = prompt(6, isSidechain=True, uuid="u"), reply(7, 10_000, isSidechain=True, parentUuid="u")
    write(
        logs / "s1.jsonl", prompt(1), *growing, progress, twice, *inline, reply(8, 9, model="<synthetic>"), reply(9, 4)
    )
    write(logs / "agent-flat.jsonl", prompt(3), reply(5, 300))
    write(logs / "s1" / "subagents" / "agent-own.jsonl", prompt(3), reply(6, 100_000))
    write(logs / "agent-warm.jsonl", prompt(0, "Warmup", sessionId="gone"), reply(1, 5))
    imported(logs.parent)
    assert bill() == {"s1": 112_374, "gone": 5}
    assert "lower bound" in cli("usage").stdout
    assert len([span for span in SpanStore().spans("1") if span.name.startswith("chat")]) == 7


@pytest.mark.parametrize("cores", [1, 2])
def test_a_fork_is_charged_only_for_its_own_turns(logs, cores, monkeypatch):
    monkeypatch.setattr(workers, "_WORTH_A_PROCESS", 1 if cores > 1 else 10**9)
    parent = [prompt(1), reply(2, 214)]
    write(logs / "z-parent.jsonl", *parent)
    write(logs / "a-copy.jsonl", *parent, prompt(10), reply(11, 57))
    write(logs / "b-fork.jsonl", {"type": "queue-operation", "timestamp": at(20)}, parent[1], prompt(21), reply(22, 3))
    imported(logs)
    assert bill() == {"z-parent": 214, "a-copy": 57, "b-fork": 3}


@pytest.mark.parametrize("variable", ["OTEL_SDK_DISABLED=true", "OTEL_ATTRIBUTE_COUNT_LIMIT=1"])
def test_an_applications_telemetry_settings_do_not_change_an_import(logs, variable, monkeypatch):
    monkeypatch.setenv(*variable.split("="))
    write(logs / "s1.jsonl", prompt(1), reply(2, 214))
    imported(logs)
    assert bill() == {"s1": 214}


def test_a_second_run_adds_only_what_is_new_even_to_a_turn_that_was_running(logs):
    log = write(logs / "s1.jsonl", prompt(1), reply(2, 1), prompt(10), *call(11, "make", output=20))
    assert "Imported 2 turns from 1 session." in imported(logs)
    assert "Nothing is new" in imported(logs)
    write(log, reply(13, 300), mode="a")
    assert ("Imported 1 turn " in imported(logs), bill()) == (True, {"s1": 321})
    assert [turn["state"] for turn in json.loads(cli("traces", "--json").stdout)] == ["finished"] * 2


STOPPED_IMPORT = """
    import os, signal, sys
    from hookspan.cli import app_with
    from hookspan.store.imports import Imports

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.

    def save_one_and_stop(*arguments):
        save(*arguments)
        Imports.save = lambda *arguments: os.kill(os.getpid(), int(sys.argv[2]))

    save, Imports.save = Imports.save, save_one_and_stop
    app_with()(["import", sys.argv[1]])
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_an_import_that_is_stopped_goes_on_where_it_was(logs, stop):
    """It is stopped at the worst time: the fork has claimed its responses, and has stored none."""
    parent = [prompt(1), reply(2, 214)]
    write(logs / "parent.jsonl", *parent)
    write(logs / "fork.jsonl", *parent, prompt(10), reply(11, 57))
    stopped = run_python(STOPPED_IMPORT, logs, int(stop))
    assert (stopped.returncode in (130, -signal.SIGKILL), stopped.stderr, bill()) == (True, "", {"parent": 214})
    assert ("Stopped after 1 turn." in stopped.stdout) == (stop == signal.SIGINT)
    assert "Imported 1 turn from 1 session." in imported(logs)
    assert bill() == {"parent": 214, "fork": 57}


def test_a_named_file_that_is_no_log_is_an_error_and_an_empty_folder_is_none(logs):
    notes = write(logs / "notes.jsonl", {"title": "Not a conversation"})
    refused = cli("import", notes)
    assert (refused.exit_code, f"{notes} is no log of Claude Code or Codex" in refused.stderr) == (1, True)
    assert "No log of Claude Code or Codex was found" in imported(logs)


def test_since_and_until_and_every_grouping_agree(logs):
    write(logs / "s1.jsonl", prompt(1), reply(2, 1), prompt(1, day=3), reply(2, 20, day=3, model="our-own-7b"))
    write(logs / "s2.jsonl", prompt(1, day=5, cwd="/home/ann"), reply(2, 300, day=5, model="claude-opus-4-1"))
    imported(logs, "--since", "2026-03-02")
    assert bill() == {"s1": 20, "s2": 300}
    imported(logs)
    assert {sum(bill(by).values()) for by in ("day", "model", "project", "session", "agent", "user")} == {321}
    assert (bill("project"), bill("day", "--since", "2026-03-02", "--until", "2026-03-03")) == (
        {"shop": 21, "~": 300},
        {"2026-03-03": 20},
    )
    costs = {"claude-opus-4-1": pytest.approx(0.0255), "claude-sonnet-4-5": pytest.approx(0.000615), "our-own-7b": None}
    assert bill("model", of="cost_usd") == costs
    assert "has no known price: our-own-7b" in cli("usage").stdout
    assert "--by takes one of" in cli("usage", "--by", "week").output


def test_bad_lines_and_files_are_reported_and_the_rest_is_read(logs):
    huge = reply(4, 10**30) | {"timestamp": "9999-01-01T00:00:00Z"}
    untimed = {name: value for name, value in reply(3, 20).items() if name != "timestamp"}
    log = write(logs / "s1.jsonl", prompt(1), '{"type": "assis', "", "[1]", reply(2, 1), untimed, huge, reply(5, 300))
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    write(logs / "empty.jsonl")
    (logs / "noise.jsonl").write_bytes(bytes(range(256)))
    output = imported(logs)
    assert (
        "s1.jsonl: skipped line 2 and 1 more" in output,
        "noise.jsonl was skipped" in output,
        "empty.jsonl was skipped: it is empty" in output,
    ) == (True, True, True)
    assert bill() == {"s1": 321}
    assert cli("import", logs / "nowhere").exit_code == 1


def test_codex_repeats_and_forks_count_once(tmp_path, monkeypatch):
    def line(seconds, kind, outer="event_msg", **body):
        return {"timestamp": at(seconds), "type": outer, "payload": {"type": kind, **body}}

    def turn(start, id, total):
        usage = {"input_tokens": 1000, "output_tokens": 10, "cached_input_tokens": 800}
        counted = line(
            start + 3, "token_count", info={"total_token_usage": {"total_tokens": total}, "last_token_usage": usage}
        )
        lines = [line(start, "task_started", turn_id=id), line(start, None, "turn_context", model="gpt-5.3-codex")]
        lines += [line(start + 1, "user_message", message="Go."), line(start + 1, "token_count", info=None)]
        return [
            *lines,
            line(start + 2, "message", role="assistant"),
            counted,
            counted,
            line(start + 4, "task_complete"),
        ]

    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "none"))
    folder = tmp_path / "codex" / "sessions" / "2026"
    write(folder / "b.jsonl", line(0, None, "session_meta", id="c1", cwd="/srv/shop"), *turn(0, "t1", 1010))
    write(
        folder / "a.jsonl",
        line(9, None, "session_meta", id="c2", forked_from_id="c1"),
        *turn(9, "t1", 1010),
        *turn(20, "t2", 2020),
    )
    imported()
    assert bill() == {"c1": 10, "c2": 10}
    assert bill("agent", of="cost_usd") == {"codex": pytest.approx(2 * (200 * 1.75 + 800 * 0.175 + 10 * 14) / 1e6)}


def test_an_import_passes_the_gate_and_is_sent_only_when_asked(logs, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    assert collector.url in cli("traces").stdout
    write(
        logs / "s1.jsonl",
        prompt(1),
        *call(2, "cat /home/ann/shop/a /home/ann/b; export DB_PASSWORD=tiger824x"),
        reply(5, 1),
    )
    imported(logs)
    assert ("cat ./a ~/b" in stored_text(), "ann" in stored_text(), "tiger" in stored_text(), collector.spans) == (
        True,
        False,
        False,
        [],
    )
    for _ in range(2):
        imported(logs, "--send")
    assert (len(collector.spans), "shop" in str(collector.spans), bill()) == (4, False, {"s1": 2})
    monkeypatch.setenv("HOOKSPAN_PROJECT", "1")
    write(logs / "s2.jsonl", prompt(30), reply(31, 1))
    imported(logs, "--send")
    assert [attributes(collector.spans[-1])[name] for name in ("hookspan.project.name", "vcs.ref.head.name")] == [
        "shop",
        "main",
    ]


@pytest.mark.parametrize(
    "order", [pytest.param("import first", marks=since_0_2("does not log the tokens of a compaction")), "import last"]
)
def test_a_real_clients_turns_compaction_and_fork_count_once(stage, order):
    stage.model.script |= {
        "go!": [agent("look"), "Seen."],
        "look": [bash("true")],
        "TEXT ONLY": ["<summary>x</summary>"],
    }

    async def run():
        async with stage.client() as client:
            first = await ask(client)
            await ask(client, "/compact")
        async with stage.client(resume=first.session_id, fork_session=True) as client:
            return first.session_id, (await ask(client, "fork")).session_id

    parent, fork = anyio.run(run)
    served = [counts(each)[1] for each in stage.model.served]
    steps = [
        lambda: imported(stage.box.home / ".claude"),
        lambda: SpanStore().add([stored(span) for span in stage.spans]),
    ]
    for step in steps if order == "import first" else reversed(steps):
        step()
        assert bill() == {parent: sum(served[:-1]), fork: served[-1]}
        assert bill("project", of="cost_usd") == {
            "workspace": pytest.approx(sum(turn.attributes["hookspan.cost.usd"] for turn in stage.turns))
        }
    assert (len(list(SpanStore().spans("1"))), bill(of="estimated")[parent]) == (len(stage.spans), False)


@since_0_2("writes no totals at exit")
def test_hooks_give_cost_and_metrics_and_an_import_adds_nothing_to_them(stage, collector):
    runner = Claude(stage.model, stage.box)
    runner.hookspan("setup-hooks", "--agent", "claude")
    cost = json.loads(runner.run("go!", "--output-format=json"))["total_cost_usd"]
    runner.hookspan("flush")
    assert "Nothing is new" in runner.hookspan("import")
    assert bill("project", of="cost_usd") == {"workspace": pytest.approx(cost)}
    runner.hookspan("setup-hooks", "--agent", "claude", "--endpoint", collector.url)
    cost = json.loads(runner.run("again", "--output-format=json"))["total_cost_usd"]
    runner.hookspan("flush")
    (counter,) = [metric for metric in collector.metrics if metric.name == "hookspan.cost"]
    assert [point.as_double for point in counter.sum.data_points] == [pytest.approx(cost)]
    assert "gen_ai.client.token.usage" in collector.metric_names


def test_the_parts_of_an_imported_turn_add_up_when_a_stream_was_cut_and_tried_again(stage):
    stage.model.script["go!"] = [Reply("Half", "lost", cut=True)]
    Claude(stage.model, stage.box).run("go!")
    imported(stage.box.home / ".claude" / "projects")
    spans = [span.attributes for span in SpanStore().spans("1")]

    def total(name):
        return sum(span.get(name, 0) for span in spans)

    parts = total("hookspan.chat.cost.usd") + total("hookspan.turn.other_cost.usd")
    assert parts == pytest.approx(total("hookspan.cost.usd"))
    assert parts > 0
