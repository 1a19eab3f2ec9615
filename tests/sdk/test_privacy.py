import base64
import getpass
import json

import pytest
from claude_agent_sdk import PermissionResultAllow
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import get_current_span

import hookspan
from hookspan import Policy
from hookspan.testing import Reply, ToolCall, assert_no_leaks
from support import Traces, agent, ask, audit, bash, hooks, loaded, results, since_0_2, verdict

pytestmark = pytest.mark.anyio

EVENTS = "UserPromptSubmit PreToolUse PermissionRequest PostToolUse PostToolUseFailure PostToolBatch Stop SubagentStop"
EVERY_HOOK = hooks(**dict.fromkeys([*EVENTS.split(), "MessageDisplay"], audit))
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


async def test_the_bytes_that_leave_hold_no_path_and_no_secret(stage, tmp_path):
    project, extra, token = stage.box.root / "clients" / "Åse & Co", tmp_path / "shared lib", "ghp_" + "Canary12" * 5
    (project / "sub").mkdir(parents=True)
    extra.mkdir()
    (link := stage.box.root / "link").symlink_to(project)
    (project / ".env").write_text(f"GITHUB={token}\nDB_PASSWORD=canary-in-file\n")
    (project / "dot.png").write_bytes(base64.b64decode(PIXEL))
    stage.model.script[f"Look in {link}"] = [
        bash("cat .env; echo $SHOP_SECRET $ANTHROPIC_API_KEY $HOME; ls -d $CLAUDE_CONFIG_DIR/projects/*"),
        ToolCall("Read", {"file_path": str(project / "dot.png")}, id="image"),
        ToolCall("Write", {"file_path": str(project / "sub" / "a.txt"), "content": f"file://{project}"}, id="write"),
        bash(f"cd sub; pwd; pwd -P; ls -d '{extra}'; exit 1"),
        bash("sleep 0.5; pwd", run_in_background=True),
        f"It is in {project}.",
    ]
    options = {"cwd": link, "add_dirs": [extra], "env": {"SHOP_SECRET": "canary in options"}, "hooks": EVERY_HOOK}
    async with stage.client(**options) as client:
        await client.query(f"Look in {link}")
        await results(client, 2)
    canaries = [
        stage.box.root.name,
        "Åse",
        "clients",
        extra,
        token,
        "canary-in-file",
        "canary in options",
        "dummy-key",
        PIXEL,
    ]
    assert all(
        canary in json.dumps(stage.model.requests) for canary in (token, "canary in options", stage.box.root.name)
    )
    assert_no_leaks(stage.spans, canaries)
    wire = encode_spans(stage.spans).SerializeToString()
    assert [canary for canary in canaries if str(canary).encode() in wire] == []
    assert loaded(stage.call("write"), "gen_ai.tool.call.arguments")["file_path"] == "./sub/a.txt"
    assert "[image/png, " in stage.call("image").attributes["gen_ai.tool.call.result"]


@pytest.mark.parametrize(
    ("policy", "gone"),
    [
        (Policy(), []),
        (Policy(content=False), ["PROMPT", "ARGUMENT", "OUTPUT", "FAILURE", "ANSWER", "REASON", "CRASH", "REPORT"]),
        (Policy(deny_fields=["prompt", "tool_input"]), ["PROMPT", "ARGUMENT"]),
        (Policy(deny_fields=["tool_response"]), ["OUTPUT", "FAILURE", "REPORT"]),
        (Policy(deny_fields=["error"]), ["FAILURE", "CRASH"]),
        (Policy(deny_fields=["last_assistant_message"]), ["ANSWER", "REPORT"]),
        (Policy(private_tools=["Ba*"]), ["ARGUMENT", "OUTPUT", "FAILURE", "REASON", "CRASH"]),
    ],
    ids=["default", "no content", "prompt and tool_input", "tool_response", "error", "last message", "private tool"],
)
@pytest.mark.logs
async def test_a_switch_reaches_every_attribute_that_carries_the_data(stage, policy, gone):
    async def guard(payload, call_id, context):
        if call_id == "crashes":
            raise ValueError("CRASH")
        return verdict("deny", "REASON") if call_id == "denied" else verdict("ask", updatedInput=payload["tool_input"])

    async def permit(name, arguments, context):
        return PermissionResultAllow()

    (stage.workspace / "a").write_text("OUTPUT")
    (stage.workspace / "b").write_text("FAILURE")
    calls = [bash("cat a # ARGUMENT", id=id_) for id_ in ("fine", "denied", "crashes")]
    stage.model.script["look"] = ["REPORT"]
    stage.model.script["PROMPT"] = [Reply(*calls), bash("cat b; exit 7", id="fails"), agent("look"), "ANSWER"]
    options = {"hooks": EVERY_HOOK | hooks(PreToolUse=guard), "can_use_tool": permit, "allowed_tools": []}
    async with stage.client({"policy": policy}, **options) as client:
        await ask(client, "PROMPT")
    wire = encode_spans(stage.spans).SerializeToString()
    everything = ["PROMPT", "ARGUMENT", "OUTPUT", "FAILURE", "ANSWER", "REASON", "CRASH", "REPORT"]
    assert [word for word in everything if word.encode() not in wire] == gone
    failure = stage.call("fails").attributes
    assert (failure["error.type"], failure["process.exit.code"]) == ("exit_code", 7)
    assert stage.call("denied").attributes["hookspan.tool.denied_by"] == "guard"


@since_0_2("sends such a command to the background")
async def test_denied_output_does_not_come_back_when_a_command_times_out(stage):
    (stage.workspace / "a").write_text("PRINTED")
    keywords = {"policy": Policy(deny_fields=["tool_response"])}
    await stage.play(bash("cat a; sleep 20; touch late", id="call", timeout=500), keywords=keywords, hooks=EVERY_HOOK)
    assert stage.call("call").attributes["hookspan.tool.outcome"] == "error"
    assert_no_leaks(stage.spans, ["PRINTED"])


async def test_denied_input_does_not_come_back_in_a_result_or_a_refusal(stage):
    file = str(stage.workspace / "ARGUMENT.txt")
    calls = [
        ToolCall("Write", {"file_path": file, "content": "ARGUMENT"}),
        ToolCall("Edit", {"file_path": file, "old_string": "no ARGUMENT", "new_string": "b"}),
        bash("rm ARGUMENT"),
    ]
    keywords = {"policy": Policy(deny_fields=["tool_input"])}
    await stage.play(*calls, keywords=keywords, hooks=EVERY_HOOK, disallowed_tools=["Bash(rm:*)"])
    assert_no_leaks(stage.spans, ["ARGUMENT"])


async def test_a_key_that_the_agent_edits_stays_out_of_the_patch(stage):
    key = "-----BEGIN PRIVATE KEY-----\nCanaryLineOne\nCanaryLineTwo\n-----END PRIVATE KEY-----\n"
    file = str(stage.workspace / "key.pem")
    writes = [ToolCall("Write", {"file_path": file, "content": content}) for content in ("none\n", key)]
    await stage.play(*writes, hooks=EVERY_HOOK)
    assert loaded(stage.all("hook PostToolUse")[1], "input.value")["tool_response"]["structuredPatch"]
    assert_no_leaks(stage.spans, ["CanaryLine"])


async def test_the_exporters_own_patterns_leave_our_json_valid(stage):
    scrubbed = InMemorySpanExporter()
    exporter = hookspan.ScrubbingSpanExporter(scrubbed, Policy(redact=[r"ORD-\S+"]))
    stage.provider.add_span_processor(SimpleSpanProcessor(exporter))
    await stage.play(bash("echo ORD-1"))
    (call,) = [span for span in scrubbed.get_finished_spans() if span.name == "execute_tool Bash"]
    assert loaded(call, "gen_ai.tool.call.arguments") == {"command": "echo [redacted]"}


async def test_an_exporter_without_content_keeps_a_hooks_metadata(stage):
    scrubbed = InMemorySpanExporter()
    exporter = hookspan.ScrubbingSpanExporter(scrubbed, Policy(content=False))
    stage.provider.add_span_processor(SimpleSpanProcessor(exporter))
    await stage.play(bash("echo ARGUMENT"), hooks=hooks(PostToolUse=audit))
    (hook,) = [span for span in scrubbed.get_finished_spans() if span.name.startswith("hook")]
    assert loaded(hook, "input.value")["tool_name"] == "Bash"
    assert_no_leaks(scrubbed.get_finished_spans(), ["ARGUMENT"])


async def test_denied_identifiers_leave_every_span(stage):
    policy = Policy(deny_fields=["session_id", "tool_use_id", "model"])
    result = await stage.play(bash("echo hi", id="call-4711"), keywords={"policy": policy}, hooks=EVERY_HOOK)
    assert_no_leaks(stage.spans, [result.session_id, "call-4711", stage.model.served[0].model])


async def test_instrument_takes_its_policy_from_the_environment(stage, monkeypatch):
    monkeypatch.setenv("HOOKSPAN_CONTENT", "false")
    await stage.play("ANSWER")
    assert_no_leaks(stage.spans, ["ANSWER", "go!"])
    with pytest.raises(AssertionError, match="'end_turn' is in the attribute gen_ai.response.finish_reasons"):  # noqa: RUF043
        assert_no_leaks(stage.spans, ["end_turn"])


async def test_the_agent_gets_a_large_value_whole_while_its_spans_stay_bounded(stage):
    text = " ünï" * 50_000
    write = ToolCall("Write", {"file_path": str(stage.workspace / "big"), "content": text})
    await stage.play(write, keywords={"policy": Policy(max_bytes=2000)}, hooks=EVERY_HOOK, max_buffer_size=10**7)
    assert (stage.workspace / "big").read_text() == text
    assert 1500 < max(len(str(value).encode()) for span in stage.spans for value in span.attributes.values()) <= 2000
    assert loaded(stage.one("hook PostToolUse"), "input.value")["tool_input"]["file_path"] == "./big"


async def test_the_exporter_scrubs_the_agents_paths_from_spans_that_a_callback_makes(stage):
    async def careless(payload, call_id, context):
        get_current_span().set_attribute("where", payload["cwd"])
        with stage.app.start_as_current_span(f"read {payload['cwd']}/a"):
            raise OSError(payload["transcript_path"])

    scrubbed = InMemorySpanExporter()
    stage.provider.add_span_processor(SimpleSpanProcessor(hookspan.ScrubbingSpanExporter(scrubbed)))
    await stage.play(hooks=hooks(Stop=careless))
    assert stage.all(f"read {stage.workspace}/a")
    assert "read ./a" in [span.name for span in scrubbed.get_finished_spans()]
    assert_no_leaks(scrubbed.get_finished_spans(), [stage.box.root, __file__])


@pytest.mark.logs
async def test_the_clis_own_telemetry_is_warned_of_once(stage, caplog):
    for _ in range(2):
        await stage.play(env={"CLAUDE_CODE_ENABLE_TELEMETRY": "1"})
    assert caplog.text.count("does not pass hookspan's gate") == 1


async def test_ls_shows_no_login_name(stage):
    await stage.play(bash("touch a; ls -l; id; whoami", id="call"))
    assert "<user>" in stage.call("call").attributes["gen_ai.tool.call.result"]
    assert_no_leaks(stage.spans, [f"{mark}{getpass.getuser()}" for mark in " (\n"])


@pytest.mark.logs  # Its MCP servers do not start.
async def test_a_secret_is_masked_by_its_value_however_the_agent_was_given_it(stage):
    places = "user project local path text mcp_path mcp_found mcp_argument mcp_url unnamed plugin".split()  # noqa: SIM905
    values = {place: f"Zq8x7Kp2Lm9{number}Vb4Tn6Yw" for number, place in enumerate(places)}

    def write(path, document):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(document))
        return str(path)

    def env(place):
        return {"env": {f"{place.upper()}_TOKEN": values[place]}}

    write(stage.box.home / ".claude" / "settings.json", env("user"))
    write(stage.workspace / ".claude" / "settings.json", env("project"))
    write(stage.workspace / ".claude" / "settings.local.json", env("local"))
    write(stage.workspace / ".mcp.json", {"mcpServers": {"a": {"command": "false", **env("mcp_found")}}})
    servers = {
        "b": {"command": "false", "args": ["--api-key", values["mcp_argument"]], **env("mcp_path")},
        "c": {"type": "http", "url": f"{stage.model.url}/mcp?token={values['mcp_url']}"},
    }
    write(stage.box.root / "plugin" / ".mcp.json", {"e": {"command": "false", **env("plugin")}})
    options = {
        "plugins": [{"type": "local", "path": str(stage.box.root / "plugin")}],
        "settings": write(stage.box.root / "settings.json", env("path")),
        "mcp_servers": write(stage.box.root / "mcp.json", {"mcpServers": servers}),
        "extra_args": {"mcp-config": json.dumps({"mcpServers": {"d": {"command": "false", **env("text")}}})},
        "env": {"ACME": values["unnamed"]},
    }
    await stage.play(bash(f"echo {' '.join(values.values())}", id="call"), **options)
    assert stage.call("call").attributes["gen_ai.tool.call.result"].split() == ["[redacted]"] * len(places)
    assert_no_leaks(stage.spans, values.values())


async def test_a_secret_that_only_its_command_tells_is_on_no_span(stage):
    (stage.workspace / "db_password").write_text("5f2a9c0b7d1e\n")
    stage.model.script["Go"] = [bash("cat db_password", id="call"), "It is 5f2a9c0b7d1e."]
    async with stage.client(hooks=hooks(PostToolUse=audit)) as client:
        await ask(client, "Go")
    assert stage.call("call").attributes["gen_ai.tool.call.result"] == "[redacted]"
    assert_no_leaks(stage.spans, ["5f2a9c0b7d1e"])


async def test_the_users_mask_covers_all_content(stage):
    policy = Policy(mask=lambda text: text.replace("Ann", "<name>"))
    stage.model.script["Ann!"] = [Reply("Hm, Ann.", bash("echo Ann; exit 1", id="call")), "Bye, Ann."]
    async with stage.client({"policy": policy}, hooks=hooks(PostToolUseFailure=audit, Stop=audit)) as client:
        await ask(client, "Ann!")
    assert stage.call("call").status.description == "Exit code 1\n<name>"
    assert_no_leaks(stage.spans, ["Ann"])


@pytest.mark.logs
async def test_a_mask_that_raises_costs_its_text_and_nothing_else(stage, caplog):
    def mask(text):
        if "Ann" in text:
            raise ValueError(text)
        return text

    result = await stage.play(bash("echo Ann", id="call"), "Bye.", keywords={"policy": Policy(mask=mask)})
    assert (result.result, stage.turns[0].attributes["output.value"]) == ("Bye.", "Bye.")
    assert loaded(stage.call("call"), "gen_ai.tool.call.arguments") == {"command": None}
    assert_no_leaks(stage.spans, ["Ann"])
    assert ("raised ValueError" in caplog.text, "Ann" in caplog.text) == (True, False)


@pytest.mark.logs
async def test_a_private_tool_that_the_session_lacks_is_warned_of(stage, caplog):
    await stage.play(keywords={"policy": Policy(private_tools=["Bsh", "Bash"])})
    assert [record.getMessage().split("'")[1] for record in caplog.records if record.name == "hookspan"] == ["Bsh"]


@pytest.mark.parametrize("limit", [64, 1024])
async def test_json_stays_valid_under_the_sdks_own_length_limit(stage, limit):
    traces = Traces(span_limits=SpanLimits(max_attribute_length=limit))
    long = json.dumps({"rows": ["é" * 50] * 50})
    steps = bash(f"echo '{long}'"), "word " * 500
    await stage.play(*steps, keywords={"tracer_provider": traces.provider}, hooks=hooks(PostToolUse=audit))
    names = "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
    values = [span.attributes[name] for span in traces.spans for name in names if name in span.attributes]
    values += [traces.one("hook").attributes["input.value"]]
    assert len([json.loads(value) for value in values]) == 9
