"""The hook command and the flush, on payloads that real binaries sent."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import pytest

from agents.support import (
    END,
    FAILURE,
    PRE,
    PROMPT,
    STOP,
    TURN,
    claude_payload,
    configure,
    finished,
    flush,
    flush_in_a_process,
    flushed,
    home,
    hook,
    named,
    outcomes,
    received,
    sessions,
    start_hook,
    stored_spans,
    tree,
    wait_for,
)
from hookspan.agents.hook_event import HookEvent
from hookspan.hooks import spool
from hookspan.hooks.delivery import backlog
from hookspan.hooks.record import Record
from hookspan.hooks.setup import install
from hookspan.privacy.pseudonyms import pseudonym, user_pseudonym
from hookspan.store.spans import SpanStore
from recorded.payloads import PINS, agent_cassette

FORMATS = Path(__file__).parents[1] / "formats"


def on_disk():
    return b"".join(file.read_bytes() for file in home().rglob("*") if file.is_file())


@pytest.mark.parametrize("name", PINS["agents"])
def test_recorded_payloads_alone_give_a_true_trace(name):
    for delivery in json.loads(agent_cassette(name).read_text().replace("<workspace>", "/srv/acme/shop")):
        payload = {key: value for key, value in delivery["payload"].items() if key != "at"}
        received(payload, agent=name.rstrip("12"), event=delivery["event"])
    spans = flushed()
    assert [span.failed for span in named(spans, "invoke_agent")] == [False, False]
    # Codex says how a command or a failed patch ended only in its log.
    assert outcomes(spans)[:4] == (
        ["unknown", "ok", "unknown", "ok"] if name == "codex" else ["error", "ok", "error", "ok"]
    )
    assert "acme" not in json.dumps([vars(span) for span in spans])


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot", "opencode", "nobody"])
def test_no_input_makes_it_speak_or_fail_or_spoils_a_flush(agent):
    odd = [{**payload, name: value} for payload in TURN for name in payload for value in (None, [{}], {"a": 1}, 1e999)]
    deep = b"[" * 100_000
    hook(
        b"", b"\xff\xfe{", b"[1]", b"null", deep, {"session_id": "\ud800", "hook_event_name": "Stop"}, odd, agent=agent
    )
    (home() / "hooks.log").unlink()
    hook(*(payload | {"session_id": "sound"} for payload in TURN))
    assert flush()[0] == 0
    assert "stay in the spool" not in on_disk().decode(errors="replace")
    assert len(list(SpanStore().spans("is_turn AND session_id = 'sound'"))) == 1


def test_it_is_silent_with_a_full_disk_and_leaves_no_half_event():
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    command = install.command_for(str(home()), "claude")
    hook(PROMPT)
    done = subprocess.run(command, input=json.dumps(PRE).encode(), capture_output=True, preexec_fn=no_room)
    assert (done.returncode, done.stdout, done.stderr, len(os.listdir(home() / "spool"))) == (0, b"", b"", 1)


def test_it_imports_nothing_from_the_agents_folder_and_nothing_slow(tmp_path):
    (tmp_path / "json.py").write_text("open('imported', 'w')")
    configure("[policy]\nmax_bytes = 999\n")
    hook(PROMPT)
    python, *rest = install.command_for(str(home()), "claude")
    command = [python, "-X", "importtime", *rest]
    done = subprocess.run(command, input=json.dumps(PRE), cwd=tmp_path, capture_output=True, text=True)
    loaded = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "hookspan.privacy.gate" in loaded
    assert not loaded & {"dataclasses", "logging", "opentelemetry", "psutil", "sqlite3", "subprocess", "tomllib"}
    assert not (tmp_path / "imported").exists()


def test_the_payload_is_gated_before_it_touches_the_disk():
    token = "ghp_" + "Canary12" * 5
    hook(PRE | {"tool_input": {"command": f"echo {token} /srv/acme/shop/Secret"}, "novel": "NOVEL"})
    assert [word for word in (token, "shop/Secret", "NOVEL", "./Secret") if word.encode() in on_disk()] == ["./Secret"]
    assert {path.stat().st_mode & 0o077 for path in [home(), *home().rglob("*")]} == {0}


def test_a_secret_that_only_its_command_tells_does_not_touch_the_disk():
    call = {"tool_input": {"command": "gh auth token"}, "tool_response": {"stdout": "5f2a9c0b7d1e" * 3}}
    hook(PRE | call | {"hook_event_name": "PostToolUse"})
    assert b"gh auth token" in on_disk()
    assert b"5f2a9c0b7d1e" not in on_disk()


def test_the_policy_in_the_config_applies_and_keeps_the_exit_code():
    configure("[policy]\ncontent = false\n")
    hook(PROMPT | {"prompt": "PROMPT"}, PRE, FAILURE | {"error": "Exit code 7\nOUTPUT"}, STOP)
    assert named(flushed(), "execute_tool")[0].attributes["process.exit.code"] == 7
    assert b"PROMPT" not in on_disk()
    assert b"OUTPUT" not in on_disk()


@pytest.mark.parametrize("is_in_config", [True, False])
def test_personal_data_and_the_key_reach_neither_the_spool_nor_the_store(is_in_config, monkeypatch):
    key = "a-made-up-key-for-pseudonyms"
    with monkeypatch.context() as agents_own:
        agents_own.setenv("OTEL_RESOURCE_ATTRIBUTES", "user.id=u-4242")
        if is_in_config:
            configure(f'[policy]\npersonal = ["email"]\npseudonym_key = "{key}"\n')
        else:
            agents_own.setenv("HOOKSPAN_PERSONAL", "email")
            agents_own.setenv("HOOKSPAN_PSEUDONYM_KEY", key)
        hook(PRE | {"tool_input": {"command": "pay ann@example.com 4111 1111 1111 1111"}})
        ((_, record),) = spool.waiting(str(home()))
        assert key not in json.dumps(record.as_json())
        hook(STOP)
    (call,) = named(flushed(), "execute_tool")
    assert f"pay {pseudonym('email', 'ann@example.com', key)} [redacted]" in str(call.attributes)
    assert record.resource == f"user.id={user_pseudonym('u-4242', key)}"
    kept = b"".join(file.read_bytes() for file in home().rglob("*") if file.is_file() and file.stem != "config")
    assert [leak for leak in (key, "ann@", "4111 1111") if leak.encode() in kept] == []


def test_a_broken_config_records_no_content_and_loses_no_event():
    configure("[policy]\ncontnet = false\n")
    hook(PROMPT | {"prompt": "PROMPT"}, STOP)
    code, said = flush()
    assert (code, "config.toml: unknown setting 'contnet'" in said, b"PROMPT" in on_disk()) == (1, True, False)
    configure("")
    assert flush()[0] == 0
    (home() / "hooks.log").unlink()
    assert len(flushed()) == 1


def test_64_hooks_at_once_lose_nothing():
    hook(PROMPT)
    for running in [start_hook(FAILURE | {"tool_use_id": f"call{n}"}) for n in range(64)]:
        finished(running)
    hook(STOP)
    assert outcomes(flushed()) == ["error"] * 64


def test_events_of_the_same_nanosecond_are_both_kept():
    for _ in range(2):
        spool.append(str(home()), Record(event=HookEvent(at=1)))
    assert len(list(spool.waiting(str(home())))) == 2


def test_events_of_the_same_time_keep_their_order():
    for number in range(20):
        spool.append(str(home()), Record(event=HookEvent(at=1, exit_code=number)))
    assert [record.event.exit_code for _, record in spool.waiting(str(home()))] == list(range(20))


def test_what_is_delivered_twice_is_exported_once_whatever_the_agents_own_telemetry_is_set_to(collector, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_METRICS_EXEMPLAR_FILTER", "the agent's own")
    configure(f'endpoint = "{collector.url}"\n[headers]\nx-team = "blue"\n')
    hook(*(payload for payload in TURN for _ in range(2)), OTEL_EXPORTER_OTLP_HEADERS="x-agent=own")
    flush()
    hook(*TURN)
    flush()
    assert sorted(span.name for span in collector.spans) == ["execute_tool Bash", "invoke_agent claude"]
    sent = [(request.path, request.headers["x-team"], "x-agent" in request.headers) for request in collector.requests]
    assert sent == [("/v1/traces", "blue", False), ("/v1/metrics", "blue", False)]


@pytest.mark.parametrize("env", [{"COPILOT_CLI": "1"}, {"HOOKSPAN_TRACED": "1"}])
def test_claudes_hooks_stand_back_for_copilot_and_for_a_traced_client(env):
    hook(*TURN, **env)
    assert flushed() == []


def test_a_turn_joins_the_trace_that_its_agent_was_started_in():
    hook(*TURN, TRACEPARENT=f"00-{'ab' * 16}-{'cd' * 8}-01")
    assert (flushed()[0].trace_id, flushed()[0].parent_id) == ("ab" * 16, "cd" * 8)


@pytest.mark.parametrize("ending", [END, PROMPT | {"prompt_id": "next"}], ids=["session end", "next prompt"])
def test_a_turn_with_no_stop_and_a_call_with_no_post_are_no_successes(ending):
    received(PROMPT, PRE)
    assert flushed() == []
    received(ending)
    assert [(span.failed, span.attributes["error.type"]) for span in flushed()] == [
        (True, "unknown"),
        (True, "no_result"),
    ]


def test_work_after_a_stop_that_another_hook_refused_is_not_lost_even_with_no_log_to_say_so():
    received(PROMPT, STOP)
    flush()
    received(PRE, FAILURE, STOP | {"stop_hook_active": True})
    spans = flushed()
    assert [turn.attributes["hookspan.turn.origin"] for turn in named(spans, "invoke_agent")] == ["user", "agent"]
    assert named(spans, "execute_tool")[0].parent_id == named(spans, "invoke_agent")[1].span_id


def test_the_wait_for_a_person_has_its_own_span():
    asked = claude_payload("PermissionRequest", tool_name=PRE["tool_name"], tool_input=PRE["tool_input"])
    received(PROMPT, PRE, asked, FAILURE, STOP)
    (call,), (wait,) = named(flushed(), "execute_tool"), named(flushed(), "permission")
    assert (wait.parent_id, wait.attributes["hookspan.permission.decision"]) == (call.span_id, "allow")


def test_a_call_whose_start_was_never_seen_still_gets_its_span():
    received(FAILURE, STOP)
    assert outcomes(flushed()) == ["error"]


def test_a_session_waits_while_any_of_its_calls_does():
    asked = claude_payload("PermissionRequest", tool_name=PRE["tool_name"], tool_input=PRE["tool_input"])
    received(PROMPT, PRE, asked, FAILURE | {"tool_use_id": "another"})
    assert sessions()[0]["state"] == "waiting"


def test_paths_stay_relative_to_where_the_session_began():
    received(PROMPT, PRE | {"cwd": "/srv/acme/shop/sub", "tool_input": {"command": "cat /srv/acme/shop/sub/a"}}, STOP)
    assert "cat ./sub/a" in named(flushed(), "execute_tool")[0].attributes["gen_ai.tool.call.arguments"]


def test_a_private_tool_is_private_under_each_of_its_names():
    configure('[policy]\nprivate_tools = ["exec_command"]\n')
    hook(PRE | {"tool_input": {"command": "CANARY"}}, agent="codex")
    assert (b"Bash" in on_disk(), b"CANARY" in on_disk()) == (True, False)


def test_with_the_backend_down_spans_stay_and_later_arrive_once(collector):
    configure(f'endpoint = "{collector.url}"')
    collector.answer = lambda request: 401
    hook(*TURN)
    code, said = flush()
    assert (code, "401" in said, "2 spans stay" in said) == (1, True, True)
    collector.answer = lambda request: 200
    assert [flush()[0], flush()[0], len(collector.spans)] == [0, 0, 2]


def test_a_flush_that_is_killed_loses_nothing_and_sends_the_same_ids_again(collector):
    configure(f'endpoint = "{collector.url}"')
    received(*TURN)
    bodies, arrived, killed = [], threading.Event(), threading.Event()
    collector.answer = lambda request: bodies.append(request.body) or arrived.set() or (killed.wait(60) and 500)
    with subprocess.Popen([sys.executable, "-m", "hookspan", "flush"]) as first:
        assert arrived.wait(60)
        first.send_signal(signal.SIGKILL)
    killed.set()
    collector.answer = lambda request: 200
    assert flush()[0] == 0
    assert ([r.body for r in collector.requests if r.path == "/v1/traces"], len(collector.spans)) == (bodies, 2)


def test_a_flush_waits_for_the_one_that_is_running_and_sends_nothing_twice(collector):
    configure(f'endpoint = "{collector.url}"')
    received(*TURN)
    arrived, released = threading.Event(), threading.Event()
    collector.answer = lambda request: arrived.set() or (released.wait(60) and 200)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(flush_in_a_process)
        assert arrived.wait(60)
        second = pool.submit(flush_in_a_process)
        finished_early = wait([second], timeout=1).done
        released.set()
    assert not finished_early
    assert (first.result(), second.result()) == ((0, "Delivered 2 spans.\n"), (0, "Nothing is waiting.\n"))
    assert len(collector.spans) == 2


def test_a_full_spool_refuses_an_event_and_says_what_to_do():
    spool.append(str(home()), Record())
    (kept,) = (home() / "spool").iterdir()
    for number in range(1, spool.MOST_EVENTS):
        os.link(kept, kept.with_stem(f"{kept.stem}{number}"))
    hook(PRE)
    assert len(os.listdir(kept.parent)) == spool.MOST_EVENTS
    assert "hookspan flush" in (home() / "hooks.log").read_text()


def test_past_the_cap_the_oldest_spans_go_and_that_is_logged(monkeypatch):
    received(*TURN)
    span, kept = flushed()[0], backlog.Backlog(str(home()))
    monkeypatch.setattr(backlog, "MOST_BYTES", 200_000)
    spans = [type(span)(**vars(span) | {"span_id": f"{n:016x}"}) for n in range(1000)]
    kept.seal(kept.sessions()[0], [backlog.Outgoing(span, {}) for span in spans], [], backlog.Progress())
    assert [each.span.span_id for each in kept.next_batch(1000).values()][-1] == spans[-1].span_id
    assert 0 < kept.undelivered() < 1000
    assert "oldest" in (home() / "hooks.log").read_text()


def test_the_first_formats_still_open_and_newer_ones_are_left_alone():
    configure((FORMATS / "config-1.toml").read_text())
    with closing(sqlite3.connect(home() / "spool.db")) as db:
        db.executescript((FORMATS / "spool-1.sql").read_text())
    (home() / "spool").mkdir()
    (home() / "spool" / "1.json").write_text((FORMATS / "event-1.json").read_text())
    assert [span.name for span in flushed()] == ["invoke_agent claude"] * 2 + ["execute_tool Bash"]
    (newer := home() / "spool" / "2.json").write_text('{"format": 99}')
    assert (flush()[0], newer.exists(), "upgrade" in (home() / "hooks.log").read_text()) == (0, True, True)


def test_a_redact_pattern_that_matches_call_ids_splits_and_merges_no_call():
    configure("[policy]\nredact = ['\\d{8}']")
    calls = [each | {"tool_use_id": id_} for id_ in ("call_11111111", "call_22222222") for each in (PRE, FAILURE)]
    received(PROMPT, *calls, STOP)
    assert [call.attributes["gen_ai.tool.call.id"] for call in named(flushed(), "execute_tool")] == [
        "call_[redacted]"
    ] * 2


@pytest.mark.parametrize("flushes_between", [True, False])
def test_a_later_turn_may_use_a_call_id_again(flushes_between):
    received(*TURN)
    if flushes_between:
        flush()
    received(*(payload | {"prompt_id": "next"} for payload in TURN))
    assert tree(flushed()) == ["invoke_agent claude", "  execute_tool Bash !exit_code"] * 2


def test_with_content_off_a_permission_is_under_the_call_that_asked():
    configure("[policy]\ncontent = false")
    other = {"tool_use_id": "asks", "tool_input": {"command": "touch b"}}
    asked = claude_payload("PermissionRequest", tool_name=PRE["tool_name"], tool_input=other["tool_input"])
    received(PROMPT, PRE, PRE | other, asked, FAILURE | other, FAILURE, STOP)
    spans = flushed()
    (parent,) = [span for span in spans if span.span_id == named(spans, "permission")[0].parent_id]
    assert parent.attributes["gen_ai.tool.call.id"] == "asks"


def test_each_session_that_ends_in_a_batch_of_opencodes_is_flushed():
    kinds = "chat.message", "session.idle"
    deliveries = json.loads(agent_cassette("opencode1").read_text())
    prompt, idle = (next(d["payload"] for d in deliveries if d["payload"]["hook_event_name"] == kind) for kind in kinds)
    batch = [each | {"sessionID": id_, "root": id_, "at": None} for id_ in "ab" for each in (prompt, idle)]
    hook(batch, agent="opencode")
    wait_for(lambda: sorted(span.attributes["session.id"] for span in stored_spans()) == ["a", "b"])


def test_a_batch_that_the_backend_finds_too_large_is_split(collector):
    configure(f'endpoint = "{collector.url}"')
    collector.answer = lambda request: 413 if len(request.body) > 60_000 else 200
    received(PROMPT, [FAILURE | {"tool_use_id": f"call{n}", "error": "word " * 2000} for n in range(8)], STOP)
    assert (flush()[0], len(collector.spans)) == (0, 9)


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: "\0" * 100,
        lambda stored: json.dumps(stored | {"event": None}),
        lambda stored: json.dumps(stored | {"policy": {}}),
        lambda stored: json.dumps(stored | {"event": stored["event"] | {"at": 10**30}}),
        lambda stored: json.dumps(
            stored | {"event": stored["event"] | {"kind": "Model", "response_id": "a", "tokens": [1] * 99}}
        ),
    ],
    ids=["zeros", "no event", "no policy", "no time", "cannot be assembled"],
)
def test_one_bad_event_is_set_aside_and_reported_and_costs_only_itself(damage):
    received(*TURN)
    pre = sorted((home() / "spool").iterdir())[1]
    pre.write_text(damage(json.loads(pre.read_text())))
    assert flush()[0] == 0
    assert [file.name for file in (home() / "set-aside").iterdir()] == [pre.name]
    assert "set aside" in (home() / "hooks.log").read_text()
    (home() / "hooks.log").unlink()
    assert outcomes(flushed()) == ["error"]


def test_a_sessions_file_that_is_all_zeros_is_made_again():
    received(PROMPT)
    (file,) = (home() / "seen").iterdir()
    file.write_bytes(bytes(100))
    received(*TURN[1:])
    assert (outcomes(flushed()), json.loads(file.read_text())["project"]) == (["error"], "/srv/acme/shop")
