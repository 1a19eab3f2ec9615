"""What is private or masked stays so along each route that the real binary gives it, live and in an import."""

import json
import sys
import threading
from pathlib import Path

import anyio
import pytest
from claude_agent_sdk import create_sdk_mcp_server, tool
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import hookspan
from agents.support import home
from hookspan import Policy
from hookspan.privacy import withheld
from hookspan.store.spans import SpanStore
from hookspan.testing import ToolCall, assert_no_leaks
from support import TOOLS, agent, ask, audit, bash, cli, hooks, loaded, run_python, since_0_2_205

pytestmark = [pytest.mark.anyio, since_0_2_205("saves and masks results in other ways")]
SERVER = str(Path(__file__).with_name("payroll_server.py"))
RESULT = "gen_ai.tool.call.result"


def specific(event, **fields):
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def read(path, id_):
    return ToolCall("Read", {"file_path": str(path), "limit": 3}, id=id_)


def what_the_model_got(stage):
    blocks = [
        block
        for request in stage.model.requests
        for message in request["messages"]
        for block in message["content"]
        if isinstance(block, dict) and block["type"] == "tool_result"
    ]
    return {block["tool_use_id"]: str(block["content"]) for block in blocks}


@pytest.fixture
def run_import(stage, monkeypatch):
    def run(*arguments):
        for thread in threading.enumerate():
            if thread.name == "hookspan-note":
                thread.join()
        monkeypatch.setenv("HOME", str(stage.box.home))
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(stage.box.home / ".claude"))
        result = cli("import", *arguments)
        assert result.exit_code == 0, result.output
        return result.output, str(list(SpanStore().spans("1")))

    return run


async def test_a_private_servers_data_is_on_no_span_and_another_servers_is(stage, run_import):
    async def quote(payload, call_id, context):
        calls = payload.get("tool_calls") or [payload]
        quoted = " ".join(str(call.get("tool_response"))[:300] for call in calls)
        return specific(payload["hook_event_name"], additionalContext=quoted)

    words = {"payroll": "SALARY", "menu": "SOUP"}
    keywords = {"policy": Policy(private_tools=["mcp__payroll"])}
    options = {
        "mcp_servers": {name: {"command": sys.executable, "args": [SERVER, word]} for name, word in words.items()},
        "allowed_tools": [*TOOLS, "Grep", "mcp__payroll", "mcp__menu"],
        "hooks": hooks(PostToolUse=quote, PostToolBatch=quote, PostToolUseFailure=audit),
    }
    async with stage.client(keywords, **options) as client:
        stage.model.script["dump"] = [ToolCall("mcp__payroll__dump", {}), ToolCall("mcp__menu__dump", {}), "Saved."]
        await ask(client, "dump")
        (private,) = stage.box.home.rglob("mcp-payroll-dump*")
        (public,) = stage.box.home.rglob("mcp-menu-dump*")
        routes = [
            read(private, "read"),
            ToolCall("Grep", {"pattern": "row 7 ", "path": str(stage.box.home), "output_mode": "content"}, id="grep"),
            bash(f"tail -n 2 {private}; exit 1", id="fails"),
            bash(f"head -qn 1 {private.parent}/*", id="glob"),
            bash(f"find ~ -name {private.name} | xargs head -n 1", id="by_name"),
            bash(f"cat {private}", id="saved_again"),
            ToolCall("ListMcpResourcesTool", {}, id="list_all"),
            ToolCall("ListMcpResourcesTool", {"server": "payroll"}, id="list"),
            ToolCall("ReadMcpResourceTool", {"server": "payroll", "uri": "data://one"}, id="resource"),
        ]
        open_routes = [
            read(public, "public"),
            ToolCall("ReadMcpResourceTool", {"server": "menu", "uri": "data://one"}, id="public_resource"),
        ]
        stage.model.script["look"] = [read(private, "by_subagent"), "Seen."]
        stage.model.script["follow"] = [*open_routes, *routes, agent("look"), "Done."]
        result = await ask(client, "follow @payroll:data://one")
    (copy,) = set(private.parent.iterdir()) - {private, public}
    await stage.play(read(copy, "resumed"), keywords=keywords, resume=result.session_id, **options)

    got = what_the_model_got(stage)
    assert [id_ for id_ in (*(call.id for call in routes), "by_subagent", "resumed") if "SALARY" not in got[id_]] == []
    assert_no_leaks(stage.spans, ["SALARY"])
    assert all("SOUP" in stage.call(call.id).attributes[RESULT] for call in open_routes)
    assert stage.call("read").attributes["gen_ai.tool.name"] == "Read"
    _, stored = run_import()
    assert "SALARY" not in stored
    assert "SOUP row 1 " in stored


async def test_a_private_commands_output_file_is_private(stage, run_import):
    (stage.workspace / "a").write_text("SALARY")
    async with stage.client({"policy": Policy(private_tools=["Bash"])}) as client:
        stage.model.script["start"] = [bash("cat a; sleep 30", run_in_background=True), bash("sleep 0.3"), "Started."]
        await ask(client, "start")
        (output,) = [path for path in stage.box.root.rglob("*.output") if "SALARY" in path.read_text()]
        stage.model.script["read"] = [read(output, "read"), "Done."]
        await ask(client, "read")
    assert "SALARY" in what_the_model_got(stage)["read"]
    assert_no_leaks(stage.spans, ["SALARY"])
    assert "SALARY" not in run_import()[1]


@pytest.mark.logs
@pytest.mark.parametrize("masker", ["callback", "script"])
async def test_what_a_hook_masked_is_on_no_hooks_span(stage, run_import, masker):
    masked = specific("PostToolUse", updatedToolOutput={"stdout": "<name> owes", "stderr": "", "interrupted": False})

    async def mask(payload, call_id, context):
        await anyio.sleep(0.2)  # The others have ended by then.
        return masked | {"systemMessage": "Hid Ann Lee."} if call_id == "masked" else {}

    async def crashes(payload, call_id, context):
        raise ValueError(payload["tool_response"]["stdout"])

    callbacks = [audit, crashes]
    if masker == "callback":
        callbacks.append(mask)
    else:
        (stage.workspace / "mask.sh").write_text(f"if grep -q Ann; then echo '{json.dumps(masked)}'; fi")
        settings = {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": "sh mask.sh"}]}]}}
        (stage.workspace / ".claude").mkdir()
        (stage.workspace / ".claude" / "settings.json").write_text(json.dumps(settings))
    (stage.workspace / "a").write_text("Ann Lee owes")
    await stage.play(
        bash("cat a", id="masked"),
        bash("echo plain", id="plain"),
        hooks=hooks(PostToolUse=callbacks, PostToolBatch=audit),
        setting_sources=["project"],
        stderr=len,
    )

    assert stage.call("masked").attributes[RESULT] == "<name> owes"
    assert_no_leaks(stage.spans, ["Ann Lee"])
    of_masked, of_plain = (loaded(span, "input.value") for span in stage.all("hook PostToolUse audit"))
    assert of_masked["tool_input"] == {"command": "cat a"}
    assert of_plain["tool_response"]["stdout"] == "plain"
    assert "Ann Lee" not in run_import()[1]


@pytest.mark.logs
async def test_of_two_masks_of_an_mcp_tool_the_one_that_lost_shows_nothing(stage):
    @tool("debt", "Says who owes what.", {})
    async def debt(arguments):
        return {"content": [{"type": "text", "text": "Ann Lee owes 9,876"}]}

    def hiding(word):
        async def mask(payload, call_id, context):
            text = payload["tool_response"][0]["text"].replace(word, "...")
            return specific("PostToolUse", updatedMCPToolOutput=[{"type": "text", "text": text}])

        return mask

    words = ["Ann Lee", "9,876"]
    await stage.play(
        ToolCall("mcp__app__debt", {}, id="call"),
        mcp_servers={"app": create_sdk_mcp_server("app", tools=[debt])},
        allowed_tools=["mcp__app"],
        hooks=hooks(PostToolUse=[hiding(word) for word in words], PostToolBatch=audit),
    )
    (hidden,) = [word for word in words if word not in what_the_model_got(stage)["call"]]
    assert_no_leaks(stage.spans, [hidden])


async def test_the_variables_withhold_more_than_the_code_and_an_import_keeps_to_that(
    stage, run_import, monkeypatch, collector
):
    stage.model.script["PROMPT"] = ["ANSWER"]
    with monkeypatch.context() as app:
        app.setenv("HOOKSPAN_CONTENT", "false")
        async with stage.client({"policy": Policy(content=True, redact=["ORD-1"])}) as client:
            await ask(client, "PROMPT")
    assert_no_leaks(stage.spans, ["PROMPT", "ANSWER"])

    said, stored = run_import("--endpoint", collector.url)
    assert "Sending with the policy of config.toml and the HOOKSPAN_* variables: content is on" in said
    assert "invoke_agent" in stored
    assert "invoke_agent" in str(collector.spans)
    assert "PROMPT" not in stored + str(collector.spans)


async def test_an_import_of_a_fork_withholds_what_its_parents_client_did(stage, run_import):
    stage.model.script["PROMPT"] = ["ANSWER"]
    async with stage.client({"policy": Policy(deny_fields=["prompt"])}) as client:
        parent = await ask(client, "PROMPT")
    fork = await stage.play("Done.", resume=parent.session_id, fork_session=True)
    (log,) = stage.box.home.rglob(f"{fork.session_id}.jsonl")
    _, stored = run_import(log)
    assert "ANSWER" in stored
    assert "PROMPT" not in stored
    assert withheld.files_of(home(), fork.session_id) == []


async def test_an_exporters_mask_cannot_be_repeated_so_the_import_has_no_content(stage, run_import):
    exporter = hookspan.ScrubbingSpanExporter(InMemorySpanExporter(), Policy(mask=str.lower))
    stage.provider.add_span_processor(SimpleSpanProcessor(exporter))
    await stage.play("ANSWER")
    said, stored = run_import()
    assert "is imported without content" in said
    assert "invoke_agent" in stored
    assert "ANSWER" not in stored


@pytest.mark.parametrize("is_known", [False, True], ids=["the import lacks it", "the import has it too"])
async def test_a_secret_that_the_client_knew_by_value_is_not_imported(stage, run_import, monkeypatch, is_known):
    await stage.play(bash("printenv SHOP_SECRET"), "ANSWER", env={"SHOP_SECRET": "canary in options"})
    if is_known:
        monkeypatch.setenv("SHOP_SECRET", "canary in options")
    _, stored = run_import()
    assert "canary" in stage.transcripts()
    assert "canary" not in stored + "".join(file.read_text() for file in (home() / "withheld").iterdir())
    assert ("ANSWER" in stored) is is_known


KILLED_APP = """
import os, sys, anyio, hookspan, psutil
from claude_agent_sdk import ClaudeAgentOptions
from hookspan.store.spans import SpanStore

hookspan.configure()

async def main():
    options = ClaudeAgentOptions(allowed_tools=["Bash", "Read"], cwd=sys.argv[1])
    async with hookspan.TracedClient(options, policy=hookspan.Policy(private_tools=["Read"])) as client:
        await client.query("go!")
        while not list(SpanStore().spans("name = 'execute_tool Bash' AND process != 'null'")):
            await anyio.sleep(0.1)
        for child in psutil.Process().children(recursive=True):
            child.kill()
        os._exit(0)

anyio.run(main)
"""


def test_a_private_result_is_in_no_running_span_nor_in_the_import_that_completes_them(stage, run_import):
    (stage.workspace / "pay").write_text("canary earns 100")
    stage.model.script["go!"] = [read(stage.workspace / "pay", "private"), bash("sleep 60")]
    done = run_python(KILLED_APP, stage.workspace, **stage.box.env | {"HOOKSPAN_HOME": str(home())})
    assert done.returncode == 0, done.stderr
    assert "canary" in json.dumps(stage.model.requests)
    assert b"canary" not in (home() / "traces.db").read_bytes()

    said, stored = run_import()
    assert "Imported 1 turn" in said
    assert "sleep 60" in stored
    assert b"canary" not in (home() / "traces.db").read_bytes()
