"""The real agent CLIs, through the hooks that `setup-hooks` installs."""

import json
import os
import shutil
import signal
import sys

import claude_agent_sdk
import pytest

import hookspan
from agents.runners import only
from agents.support import followers, home, named, outcomes, sessions, stored_spans, tokens, tree, wait_for
from collector import attributes
from command_hooks import add_command_hooks, check_command_hooks
from files.repo import blame, by
from hookspan.store.spans import SpanStore
from hookspan.testing import HttpError, Reply, ToolCall
from recorded import payloads
from support import OLD, counts, since_0_2

SECRET = "canary in the environment"


def overhear(agent):
    """Puts a script before our hook command, and returns a function that gives what the command was sent."""
    heard, script = agent.box.root / "heard", agent.box.root / "overhear"
    heard.mkdir()
    script.write_text(f'#!/bin/sh\ntee "{heard}/$(date +%s%N)-$5" | "{sys.executable}" "$@"\n')
    script.chmod(0o755)
    for file in [*agent.box.home.rglob("hooks*.js*"), *agent.box.home.rglob("settings.json")]:
        file.write_text(file.read_text().replace(sys.executable, str(script)))

    def deliveries():
        for file in sorted(heard.iterdir()):
            sent = json.loads(payloads.template(file.read_text(), agent.box.root))
            for payload in sent if isinstance(sent, list) else [sent]:
                yield {"event": file.name.partition("-")[2], "payload": payload}

    return deliveries


def test_a_turn_has_its_calls_subagent_and_tokens_and_leaks_nothing(agent, record_mode):
    agent.env["SHOP_SECRET"] = SECRET
    failing = agent.shell(f"pwd; echo {SECRET}; exit 7", id="call_fails")
    agent.model.script["inner!"] = [agent.shell("echo in", id="call_inner"), "Report."]
    steps = Reply("Look.", failing), agent.create("a.txt", "one\n"), agent.bad_edit(), *agent.subagent("inner!"), "Bye."
    agent.model.script["go!"] = steps
    deliveries = overhear(agent)
    assert "Bye." in agent.run("go!")
    spans = agent.spans()
    by_id = {span.span_id: span for span in spans}
    calls = {span.attributes["gen_ai.tool.call.id"]: span for span in named(spans, "execute_tool")}

    (turn,) = [span for span in spans if span.parent_id is None]
    assert (turn.name, turn.failed) == (f"invoke_agent {agent.agent}", False)
    assert (turn.attributes["input.value"], turn.attributes["output.value"]) == ("go!", "Bye.")
    assert calls.keys() == {id_ for served in agent.model.served for id_ in served.tool_call_ids}
    assert outcomes(spans)[:4] == ["error", "ok", "error", "ok"]
    assert calls["call_fails"].attributes["process.exit.code"] == 7
    assert calls["call_fails"].description.startswith("Exit code 7\n.\n[redacted]")

    subagent = by_id[calls["call_inner"].parent_id]
    assert "inner!" in by_id[subagent.parent_id].attributes["gen_ai.tool.call.arguments"]
    assert (subagent.attributes["output.value"], subagent.failed) == ("Report.", False)

    assert turn.attributes.get("gen_ai.provider.name") == {"claude": "anthropic", "opencode": "mock"}.get(agent.agent)
    served = [counts(served)[:3] for served in agent.model.served]
    assert sorted(map(tokens, named(spans, "chat"))) == sorted(served)
    assert tokens(turn) == tuple(map(sum, zip(*served, strict=True)))
    assert sum(chat.parent_id == subagent.span_id for chat in named(spans, "chat")) == 2

    assert agent.box.root.name not in json.dumps([vars(span) for span in spans])
    assert not [file for file in home().rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]
    (session,) = sessions("--all")
    assert (session["state"], session["folder"], sessions()) == ("ended", str(agent.workspace), [])

    if agent.name != "claude":
        cassette = payloads.agent_cassette(agent.name)
        if record_mode != "none":
            cassette.parent.mkdir(exist_ok=True)
            cassette.write_text("[\n" + ",\n".join(map(json.dumps, deliveries())) + "\n]\n")
        live, recorded = payloads.agent_fields(deliveries()), payloads.agent_fields(json.loads(cassette.read_text()))
        assert live == recorded, "If that is right, run `nox -s agents -- --record-mode=rewrite`."


def test_a_turn_that_the_model_fails_is_an_error_with_no_flush_by_hand(agent):
    agent.model.script["go!"] = [HttpError(400, "No such luck.")]
    agent.run("go!")
    wait_for((home() / "traces.db").exists)
    (turn,) = named(agent.spans(), "invoke_agent")
    assert (turn.failed, turn.attributes["error.type"]) == (True, "api_error")
    assert "No such luck." in turn.description


def test_lines_from_before_git_init_lead_to_their_call_and_trace(agent):
    agent.hookspan("setup-hooks", "--agent", agent.agent, "--track-files")
    steps = agent.shell("echo one > app/a", id="call_write"), agent.shell("git init -q app", id="call_init")
    (agent.workspace / "app").mkdir()
    if agent.name == "claude":  # Codex refuses to work outside a checkout.
        shutil.rmtree(agent.workspace / ".git")
    agent.model.script["go!"] = steps
    agent.run("go!")
    write = named(agent.spans(), "execute_tool")[0]
    (line,) = blame(agent.workspace / "app" / "a")
    assert (line["tool_call_id"], line["trace_id"]) == ("call_write", write.trace_id)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_live_session_shows_and_what_is_cut_short_is_no_success(agent, how):
    agent.model.script["go!"] = [agent.shell("touch running; sleep 20")]
    with agent.start("go!") as process:
        wait_for((agent.workspace / "running").exists)
        assert agent.spans() == []
        (session,) = sessions()
        assert (session["agent"], session["state"], os.getsid(session["pid"]) > 0) == (agent.agent, "tool", True)
        os.killpg(process.pid, how)
    wait_for(lambda: not sessions())
    spans = agent.spans()
    assert [turn.failed for turn in named(spans, "invoke_agent")] == [True]
    says_so = how == signal.SIGINT and agent.name != "opencode1"  # That one dies without a word.
    if says_so and OLD and agent.name == "claude":  # It logs only the command's exit code, if it has the time.
        assert outcomes(spans) in (["error"], ["unknown"])
    else:
        assert outcomes(spans) == ["interrupted" if says_so else "unknown"]


def test_identical_parallel_calls_each_get_a_span(agent):
    command = "sleep 0.2; mkdir once 2>/dev/null"
    agent.model.script["go!"] = [Reply(agent.shell(command), agent.shell(command))]
    agent.run("go!")
    assert sorted(outcomes(agent.spans())) == ["error", "ok"]


def test_hooks_change_nothing_even_once_hookspan_is_gone(agent):
    for file in [*agent.box.home.rglob("hooks*.js*"), *agent.box.home.rglob("settings.json")]:
        file.write_text(file.read_text().replace("hookspan/_hook.py", "gone/hookspan/_hook.py"))
    agent.model.script["go!"] = [agent.shell("touch ran"), "Bye."]
    assert "Bye." in agent.run("go!")
    assert (agent.workspace / "ran").exists()
    assert "_hook.py" not in json.dumps(agent.model.requests)
    assert sessions("--all") == []


BLOCKER = """
const refuse = ({ command }) => { if (command.includes("no")) throw new Error(`Refused: ${command}`); };
export default {
  id: "blocker",
  server: async () => ({ "tool.execute.before": async (input, output) => refuse(output.args) }),
  setup: async (context) => { context.tool?.hook("execute.before", (call) => refuse(call.input)); },
};
"""


@pytest.mark.parametrize("order", ["a", "z"], ids=["before ours", "after ours"])
@only("opencode")
def test_parallel_calls_that_another_plugin_blocks_each_show_what_they_reported(agent, order):
    agent.write(f".config/opencode/plugins/{order}.js", BLOCKER)
    commands = {"call_a": "echo no a", "call_b": "echo no b", "call_c": "echo fine"}
    agent.model.script["go!"] = [Reply(*(agent.shell(command, id_) for id_, command in commands.items()))]
    agent.run("go!")
    calls = {span.attributes["gen_ai.tool.call.id"]: span for span in named(agent.spans(), "execute_tool")}
    assert {id_: span.description for id_, span in calls.items()} == {
        "call_a": "Refused: echo no a",
        "call_b": "Refused: echo no b",
        "call_c": None,
    }
    assert all(commands[id_] in span.attributes["gen_ai.tool.call.arguments"] for id_, span in calls.items())


def test_doctor_says_what_is_installed_trusted_and_firing(agent):
    agent.run("go!")
    report = json.loads(agent.hookspan("doctor", "--json", expect=agent.name == "codex"))
    (row,) = [row for row in report["agents"] if row["agent"] == agent.agent]
    assert (row["hooks"], row["trusted"], row["last_event"] > 0) == ("installed", agent.name != "codex", True)


@only("claude")
def test_calls_that_claude_never_runs_say_why(agent):
    agent.model.script["go!"] = [Reply(ToolCall("Teleport"), agent.shell("rm x"))]
    agent.run("go!", "--disallowedTools=Bash(rm:*)")
    assert {span.attributes["error.type"] for span in named(agent.spans(), "execute_tool")} == {
        "unknown_tool",
        "denied",
    }


@only("claude", "copilot", "opencode")
def test_a_resumed_session_does_not_export_its_history_again(agent):
    agent.model.script |= {"go!": [agent.shell("true"), "One."], "again!": ["Two."]}
    agent.run("go!")
    agent.arguments = (
        (*agent.arguments[:1], "--continue", *agent.arguments[1:]) if agent.agent != "claude" else ("-c", "-p")
    )
    agent.run("again!")
    spans = agent.spans()
    assert [turn.attributes["output.value"] for turn in named(spans, "invoke_agent")] == ["One.", "Two."]
    assert (len(named(spans, "chat")), len(sessions("--all"))) == (3, 1)


@pytest.mark.anyio
@pytest.mark.parametrize("traced", [True, False])
@only("claude")
async def test_an_sdk_client_is_traced_once_by_one_or_the_other(agent, traced):
    options = agent.box.options(setting_sources=["user"])
    async for _ in (hookspan if traced else claude_agent_sdk).query(prompt="go!", options=options):
        pass
    assert len(named(agent.spans(), "invoke_agent")) == (0 if traced else 1)
    assert "HOOKSPAN_TRACED" not in options.env


def test_lines_lead_to_their_call_and_trace(agent):
    agent.hookspan("setup-hooks", "--agent", agent.agent, "--track-files")
    (file := agent.workspace / "a.txt").with_name("mine").write_text("mine\n")
    fails = agent.shell("echo two >> a.txt; echo own >> mine; exit 3", id="call_fails")
    agent.model.script["go!"] = [agent.create("a.txt", "one\n"), agent.bad_edit(), fails]
    agent.run("go!")
    file.write_text(file.read_text() + "later\n")
    first = agent.model.served[0].tool_call_ids[0]
    assert (by(file), by(file.with_name("mine"))) == ([first, "call_fails", None], [None, "call_fails"])
    call = named(agent.spans(), "execute_tool")[-1]
    assert (call.attributes["hookspan.files.paths"], call.attributes["hookspan.files.lines_added"]) == (
        ["a.txt", "mine"],
        2,
    )
    assert (blame(file)[1]["agent"], blame(file)[1]["trace_id"]) == (agent.agent, call.trace_id)
    assert "> go!" in agent.hookspan("show", call.trace_id)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_command_that_never_gets_a_post_hook_keeps_its_lines(agent, how):
    agent.hookspan("setup-hooks", "--agent", agent.agent, "--track-files")
    agent.model.script["go!"] = [agent.shell("echo own > a; sleep 20")]
    with agent.start("go!") as process:
        wait_for(lambda: any(file.stat().st_size for file in agent.workspace.glob("a")))
        os.killpg(process.pid, how)
    wait_for(lambda: not sessions())
    assert [line["author"] for line in blame(agent.workspace / "a")] == ["ai"]
    assert named(agent.spans(), "execute_tool")[0].attributes["hookspan.files.paths"] == ["a"]


@only("claude", "codex")
def test_a_failure_after_a_stop_that_another_hook_refused_is_not_lost(agent):
    agent.add_hook("Stop", "mkdir once 2>/dev/null || exit 0; echo again! >&2; exit 2")
    agent.model.script |= {"go!": ["One.", HttpError(400)], "again!": [HttpError(400)]}
    agent.run("go!")
    assert [turn.attributes.get("error.type") for turn in named(agent.spans(), "invoke_agent")] == ["api_error"]


@only("claude")
@pytest.mark.parametrize(
    ("event", "command", "kind"),
    [
        ("UserPromptSubmit", "sleep 1; echo No. >&2; exit 2", "unknown" if OLD else "prompt_blocked"),
        ("PostToolUse", """echo '{"continue": false}'""", "stopped_by_hook"),
        ("Stop", "true", "error_max_turns"),
    ],
)
def test_a_turn_that_claude_ends_with_no_stop_says_why(agent, event, command, kind):
    agent.add_hook(event, command)
    agent.model.script["go!"] = [agent.shell("true")] * 2
    agent.run("go!", "--max-turns=1")
    assert [turn.attributes["error.type"] for turn in named(agent.spans(), "invoke_agent")] == [kind]


@only("claude")
@since_0_2("does not log its added folders")
def test_a_folder_that_settings_add_is_scrubbed_by_the_hooks_and_by_an_import(agent, tmp_path):
    folder = tmp_path / "canary client"
    folder.mkdir()
    settings = agent.box.home / ".claude" / "settings.json"
    added = {"permissions": {"additionalDirectories": [os.path.relpath(folder, agent.workspace)]}}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | added))
    agent.model.script["go!"] = [agent.shell(f"ls '{folder}/a'")]
    agent.run("go!")
    by_hooks = agent.spans()
    agent.env["HOOKSPAN_HOME"] = str(tmp_path / "imported")
    agent.hookspan("import")
    for spans in by_hooks, SpanStore(tmp_path / "imported").trace():
        assert "ls '<dir>/a'" in named(spans, "execute_tool")[0].attributes["gen_ai.tool.call.arguments"]
        assert "canary client" not in json.dumps([vars(span) for span in spans])


@only("claude", "codex", "copilot")
def test_a_flush_that_lacks_the_agents_secrets_exports_no_text_from_its_log(agent):
    agent.env["SHOP_SECRET"] = SECRET
    agent.model.script["go!"] = [Reply(f"It is {SECRET}.", agent.shell("touch running; sleep 20"))]
    with agent.start("go!") as process:
        wait_for((agent.workspace / "running").exists)
        wait_for(lambda: any(SECRET in log.read_text() for log in agent.box.home.rglob("*.jsonl")))
        for follower in followers():
            follower.kill()
        os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: not sessions())
    del agent.env["SHOP_SECRET"]
    exported = json.dumps([vars(span) for span in agent.spans()])
    assert (SECRET in exported, "touch running" in exported) == (False, True)


@only("claude", "codex")
def test_a_turn_that_another_hook_sends_back_to_work_stays_one_trace(agent):
    agent.add_hook("Stop", "mkdir once 2>/dev/null || exit 0; sleep 2; echo again! >&2; exit 2")
    agent.model.script |= {"go!": ["One.", agent.shell("true"), "Two."], "again!": [agent.shell("true"), "Two."]}
    agent.run("go!")
    spans = agent.spans()
    lines = [line for line in tree(spans) if line != "  hook Stop mkdir"]
    assert lines == [f"invoke_agent {agent.agent}", "  chat", "  chat", "  execute_tool Bash", "  chat"]
    (turn,) = named(spans, "invoke_agent")
    assert (turn.attributes["input.value"], turn.attributes["output.value"]) == ("go!", "Two.")


@pytest.mark.parametrize("where", ["at set-up", "in the agent's settings"])
@only("claude")
def test_resource_attributes_reach_the_backend(agent, collector, where):
    given = {"OTEL_RESOURCE_ATTRIBUTES": "team=payments,note=a%20b"}
    agent.env |= given if where == "at set-up" else {}
    agent.hookspan("setup-hooks", "--agent", "claude", "--endpoint", collector.url)
    agent.env.pop("OTEL_RESOURCE_ATTRIBUTES", None)
    if where != "at set-up":
        (agent.workspace / ".claude").mkdir()
        (agent.workspace / ".claude" / "settings.json").write_text(json.dumps({"env": given}))
    agent.run("go!")
    agent.hookspan("flush")
    assert attributes(collector.resources[0].resource) == {"service.name": "claude", "team": "payments", "note": "a b"}


def test_a_killed_agents_turn_is_delivered_with_no_flush_by_hand(agent):
    agent.model.script["go!"] = [agent.shell("touch running; sleep 20")]
    with agent.start("go!") as process:
        wait_for((agent.workspace / "running").exists)
        os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: outcomes(stored_spans()) == ["unknown"])
    wait_for(lambda: not followers())


@only("claude")
def test_a_rejected_settings_file_is_on_the_turn_and_fails_doctor(agent):
    (agent.workspace / ".claude").mkdir(exist_ok=True)
    (agent.workspace / ".claude" / "settings.json").write_text('{"hooks": {},}')
    (problem,) = json.loads(agent.hookspan("doctor", "--json", expect=1))["broken_guards"]
    assert "trailing comma" in problem
    agent.model.script["go!"] = ["Done."]
    agent.run("go!")
    (turn,) = named(agent.spans(), "invoke_agent")
    assert list(turn.attributes["hookspan.hook.broken_guards"]) == ["settings project rejected"]


@only("claude")
def test_other_command_hooks_get_spans_and_doctor_finds_the_broken_ones(agent):
    agent.model.script["go!"] = add_command_hooks(agent.workspace)
    found = json.loads(agent.hookspan("doctor", "--json", expect=1))["broken_guards"]
    assert [problem.rpartition(": ")[2] for problem in found] == [
        "./gone.sh is missing.",
        "it matches no tool. Did you mean Bash?",
    ]
    agent.run("go!")
    spans = agent.spans()
    check_command_hooks(spans)
    assert named(spans, "execute_tool")[0].attributes.get("hookspan.tool.allowed_by") == (None if OLD else "rule")
