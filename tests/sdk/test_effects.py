"""Hooks of every type, judged by what the real binary then did, through the client and through an import."""

import json
from contextlib import closing

import anyio
import pytest
from claude_agent_sdk import ClaudeAgentOptions, PermissionResultAllow, PermissionResultDeny

from hookspan.agents.claude.answers import verdict_of
from hookspan.agents.claude.commands import refusal_in
from hookspan.export.local import stored
from hookspan.store.spans import SpanStore
from hookspan.testing import Reply, ToolCall
from hookspan.testing._server import LoopbackServer, Response
from hookspan.views import test_file
from support import bash, cli, failed, hooks, since_0_2_205, verdict

pytestmark = [pytest.mark.anyio, pytest.mark.logs]
OUTPUT = {"stdout": "hidden", "stderr": "", "interrupted": False}


def specific(event, **fields):
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def answering(name, answers, seconds=0):
    async def callback(payload, call_id, context):
        await anyio.sleep(seconds)
        return answers.get(call_id, {})

    callback.__name__ = name
    return callback


def put_in_settings(stage, event, **by_matcher):
    groups = [{"matcher": matcher, "hooks": [hook]} for matcher, hook in by_matcher.items()]
    (stage.workspace / ".claude").mkdir()
    (stage.workspace / ".claude" / "settings.json").write_text(json.dumps({"hooks": {event: groups}}))


def failed_guards(spans):
    return {
        span.attributes["gen_ai.tool.call.id"]: list(span.attributes["hookspan.tool.failed_guards"])
        for span in spans
        if "hookspan.tool.failed_guards" in span.attributes
    }


def imported(stage, monkeypatch, tmp_path):
    monkeypatch.setenv("HOOKSPAN_HOME", str(tmp_path / "imported"))
    monkeypatch.setenv("HOME", str(stage.box.home))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(stage.box.home / ".claude"))
    assert cli("import").exit_code == 0
    return list(SpanStore().spans("1"))


def report(stage):
    """The calls, denials, failures and open failures of each guard."""
    SpanStore().add([stored(span) for span in stage.spans])
    rows = json.loads(cli("guards", "--json").stdout)
    return {row["name"]: [row[key] for key in ("calls", "denials", "failures", "failed_open")] for row in rows}


@since_0_2_205("does not say whether a rewrite held")
async def test_a_rewrite_fails_exactly_when_another_input_runs(stage, caplog):
    def new(word):
        return {"command": f"echo {word}"}

    first = {
        "dropped": verdict("ask"),
        "outdone": specific("PreToolUse", updatedInput=new("first")),
        "agreed": specific("PreToolUse", updatedInput=new("second")),
        "denied": verdict("deny"),
    }
    second = {id_: verdict("allow", updatedInput=new("second")) for id_ in [*first, "held"]}
    second["invalid"] = specific("PreToolUse", updatedInput={"cmd": "true"})

    async def person(name, arguments, context):
        return PermissionResultAllow(updated_input=arguments)

    guards = hooks(PreToolUse=[answering("first", first), answering("second", second, seconds=0.1)])
    await stage.play(*(bash("echo model", id=id_) for id_ in second), hooks=guards, can_use_tool=person)

    results = {id_: stage.call(id_).attributes["gen_ai.tool.call.result"] for id_ in ("dropped", "outdone", "held")}
    assert results == {"dropped": "model", "outdone": "second", "held": "second"}
    assert failed_guards(stage.spans) == {"dropped": ["second"], "outdone": ["first"], "invalid": ["second"]}
    assert stage.call("invalid").attributes["hookspan.tool.denied_by"] == "second"
    assert report(stage) == {"first": [6, 1, 1, 1], "second": [6, 0, 2, 1], "person": [1, 0, 0, 0]}
    assert caplog.text.count("hook second does not guard. Its rewrite was dropped") == 1


@since_0_2_205("does not log a mask that it discards")
async def test_a_mask_fails_exactly_when_the_model_sees_the_raw_output(stage, monkeypatch, tmp_path):
    (stage.workspace / "notes").write_text("raw")
    string_mask = json.dumps(specific("PostToolUse", updatedToolOutput="hidden"))
    (stage.workspace / "mask.sh").write_text(f"if grep -q by_script; then echo '{string_mask}'; fi")
    put_in_settings(stage, "PostToolUse", Bash={"type": "command", "command": "sh mask.sh"})
    masks = {"whole": OUTPUT, "partial": {"stdout": "hidden"}, "read": {"type": "text", "content": "hidden"}}
    answers = {id_: specific("PostToolUse", updatedToolOutput=mask) for id_, mask in masks.items()}
    steps = [bash("echo raw", id=id_) for id_ in ("whole", "partial", "by_script")]
    steps.append(ToolCall("Read", {"file_path": str(stage.workspace / "notes")}, id="read"))

    await stage.play(*steps, hooks=hooks(PostToolUse=answering("mask", answers)), setting_sources=["project"])

    raw = {step.id for step in steps if "raw" in stage.call(step.id).attributes["gen_ai.tool.call.result"]}
    assert raw == {"partial", "by_script", "read"}
    assert failed_guards(stage.spans) == {"partial": ["mask"], "read": ["mask"], "by_script": ["mask.sh"]}
    assert report(stage) == {"mask": [4, 0, 2, 2], "mask.sh": [1, 0, 1, 1]}
    expected = {"partial": ["callback"], "read": ["callback"], "by_script": ["mask.sh"]}
    assert failed_guards(imported(stage, monkeypatch, tmp_path)) == expected


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
async def test_context_fails_exactly_when_the_model_is_not_told(stage, event):
    answers = {
        "right": specific(event, additionalContext="<right>"),
        "flat": {"additionalContext": "<flat>"},
        "nameless": {"hookSpecificOutput": {"additionalContext": "<nameless>"}},
        "misspelt": specific(event, additonalContext="<misspelt>"),
        "snake": specific(event, additional_context="<snake>"),
        "list": specific(event, additionalContext=["<list>"]),
        "spoilt": specific(event, additionalContext="<spoilt>") | {"systemMessage": None},
    }
    steps = [bash("true", id=id_) for id_ in answers]
    await stage.play(*steps, hooks=hooks(**{event: answering("adviser", answers)}), stderr=len)
    told = json.dumps(stage.model.requests)
    assert set(failed_guards(stage.spans)) == {id_ for id_ in answers if f"<{id_}>" not in told} != set()
    assert "<right>" in told


@pytest.mark.parametrize(
    ("answer", "fix"),
    [
        (specific("PreToolUse", permissionDecison="deny"), "permissionDecison, which should be permissionDecision"),
        (specific("PreToolUse", updateInput={"command": "true"}), "updateInput, which should be updatedInput"),
        ({"hookSpecificOuput": verdict("deny")["hookSpecificOutput"]}, "which should be hookSpecificOutput"),
        ({"decisoin": "block"}, "decisoin, which should be decision"),
        ({"contine": False}, "contine, which should be continue"),
    ],
)
def test_a_slip_in_a_key_is_named_with_its_fix(answer, fix):
    assert fix in verdict_of("PreToolUse", answer, {}).mistake


def test_a_slip_that_only_loses_words_is_no_failure():
    found = verdict_of("PreToolUse", {"decision": "block", "raeson": "No.", "region": "eu"}, {})
    assert (found.decision, found.mistake) == ("block", None)
    assert "raeson, which should be reason" in found.caution


@since_0_2_205("words its records of HTTP hooks otherwise")
async def test_an_http_hook_fails_without_giving_its_url_away(stage, monkeypatch, tmp_path, caplog):
    responses = {
        "down": Response([b"Busy"], status=503),
        "flat": Response([b'{"permissionDecision": "deny"}']),
        "page": Response([b"<html>"]),
        "denies": Response([json.dumps(verdict("deny", "No.")).encode()]),
        "allows": Response([json.dumps(verdict("allow")).encode()]),
    }
    with closing(LoopbackServer(lambda request: responses[json.loads(request.body)["tool_use_id"]])) as server:
        url = server.url.replace("//", "//me:xyzzy@") + "/xyzzy/0?key=xyzzy"
        put_in_settings(stage, "PreToolUse", Bash={"type": "http", "url": url})
        await stage.play(*(bash("true", id=id_) for id_ in responses), setting_sources=["project"])

    assert stage.call("allows").attributes["hookspan.tool.allowed_by"] == "http"
    assert report(stage) == {"http": [5, 1, 3, 3]}
    named = f"at {server.url.removeprefix('http://')} does not guard."
    assert f"{named} Its server answered 503" in caplog.text
    assert f"{named} The answer has no effect: the body" in caplog.text
    for spans in [stored(span) for span in stage.spans], imported(stage, monkeypatch, tmp_path):
        assert failed_guards(spans) == {"down": ["http"], "flat": ["http"], "page": ["http"]}
        assert "xyzzy" not in f"{spans} {caplog.text}"


@since_0_2_205("has no prompt hooks for tools")
async def test_a_prompt_hook_is_never_named_by_its_words(stage, monkeypatch, tmp_path):
    put_in_settings(stage, "PreToolUse", Bash={"type": "prompt", "prompt": "xyzzy must be safe: $ARGUMENTS"})
    stage.model.script["touch refused"] = ['{"ok": false, "reason": "No."}']
    steps = bash("touch garbled", id="garbled"), bash("touch refused", id="refused")
    await stage.play(*steps, setting_sources=["project"])

    assert stage.call("refused").attributes["hookspan.tool.denied_by"] == "prompt"
    for spans in [stored(span) for span in stage.spans], imported(stage, monkeypatch, tmp_path):
        assert failed_guards(spans) == {"garbled": ["prompt"]}
        names = [(span.name, span.attributes.get("hookspan.tool.denied_by")) for span in spans]
        assert "xyzzy" not in str(names)


@since_0_2_205("does not say that a hook gave no verdict")
async def test_an_agent_hook_that_gives_no_verdict_has_failed_open(stage):
    put_in_settings(stage, "PreToolUse", Bash={"type": "agent", "prompt": "xyzzy must be safe: $ARGUMENTS"})
    await stage.play(bash("touch made", id="call"), setting_sources=["project"])
    assert (stage.workspace / "made").exists()
    assert failed_guards(stage.spans) == {"call": ["agent"]}
    assert report(stage) == {"agent": [1, 0, 1, 1]}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *[(prompt, "hook") for prompt in ("Is it safe?", "run the tests first", "check src/a.py", "$ARGUMENTS ok?")],
        ("python is forbidden here", "hook"),
        ("uv run guard.py", "guard.py"),
        ("npx prettier --write", "prettier"),
        ('"$CLAUDE_PROJECT_DIR"/guard.sh', "guard.sh"),
        ("jq -r .tool_input", "jq"),
        ("curl -s https://host/path?key=1", "curl"),
    ],
)
def test_only_what_is_plainly_a_command_lends_its_name(command, name):
    assert refusal_in(f"PreToolUse:Bash hook error: [{command}]: No.", at=0).name == name


@pytest.mark.parametrize("command", ["python3 gone.py", "sh broken.sh"])
async def test_a_script_that_cannot_start_is_a_broken_guard_and_no_denial(stage, command, caplog):
    (stage.workspace / "broken.sh").write_text("if then")
    put_in_settings(stage, "PreToolUse", Bash={"type": "command", "command": command})
    await stage.play(bash("touch made", id="call"), Reply("Done.", delay=0.3), setting_sources=["project"])
    script = command.split()[1]
    assert not (stage.workspace / "made").exists()
    assert failed_guards(stage.spans) == {"call": [script]}
    assert report(stage) == {script: [1, 0, 1, 0]}
    assert "exit code 2 blocks whatever it is asked about" in caplog.text


async def test_an_approver_that_fails_is_named_and_listed(stage, monkeypatch, tmp_path, caplog):
    async def person(name, arguments, context):
        answers = {"junk": {"behavior": "allow"}, "no": PermissionResultDeny(), "yes": PermissionResultAllow()}
        return answers[context.tool_use_id]

    steps = [bash(f"touch {id_}", id=id_) for id_ in ("raises", "junk", "no", "yes")]
    await stage.play(*steps, can_use_tool=person, allowed_tools=[], stderr=len)

    assert failed_guards(stage.spans) == {"raises": ["person"], "junk": ["person"]}
    assert [call.attributes.get("hookspan.tool.denied_by") for call in stage.all("execute_tool")[:3]] == ["person"] * 3
    assert [failed(span) for span in stage.all("permission")] == [True, True, False, False]
    assert report(stage) == {"person": [4, 1, 2, 0]}
    assert "person raised KeyError" in caplog.text
    expected = {"raises": ["can_use_tool"], "junk": ["can_use_tool"]}
    assert failed_guards(imported(stage, monkeypatch, tmp_path)) == expected


def test_the_test_that_is_made_from_a_failed_approver_passes(traced_agent):
    async def person(name, arguments, context):
        raise ConnectionError

    options = ClaudeAgentOptions(can_use_tool=person)
    run = traced_agent.run("go!", script=[bash("touch a"), "Done."], options=options)
    source = test_file.test_file([stored(span) for span in run.spans], options=None)
    assert "('Bash', 'denied', 'person'),  # The guard person failed" in source
    made = {}
    exec(source, made)
    made["OPTIONS"] = options
    (test,) = [value for name, value in made.items() if name.startswith("test_")]
    test(traced_agent)


def test_a_check_of_an_empty_store_says_that_it_checked_nothing():
    done = cli("guards", "--check", "--json")
    assert (done.exit_code, json.loads(done.stdout)) == (0, [])
    assert "Checked nothing" in done.stderr


@since_0_2_205("does not log what a hook in the background answered")
@pytest.mark.parametrize(("command", "failures"), [("cat > log", []), ("sh -c 'exit $((1 + 1))'", ["not_waited_for"])])
async def test_a_hook_in_the_background_fails_only_when_it_refuses(stage, monkeypatch, tmp_path, command, failures):
    put_in_settings(stage, "PreToolUse", Bash={"type": "command", "command": command, "async": True})
    await stage.play(bash("sleep 1"), setting_sources=["project"])
    assert "hookspan.hook.broken_guards" not in stage.turns[0].attributes
    opened = [span.attributes for span in stage.spans if span.attributes.get("hookspan.hook.failed_open")]
    assert [(each["hookspan.hook.callback"], each["error.type"]) for each in opened] == [("sh", f) for f in failures]
    from_the_log = [span.attributes for span in imported(stage, monkeypatch, tmp_path)]
    assert [each["error.type"] for each in from_the_log if each.get("hookspan.hook.failed_open")] == failures


@since_0_2_205("has other words for output that is not JSON")
async def test_a_script_that_slips_is_named_with_its_own_fix(stage, caplog):
    denial = specific("PreToolUse", permissionDecision="deny")
    scripts = {
        "stderr.sh": f"echo '{json.dumps(denial)}' >&2",
        "repr.sh": f'echo "{denial}"',
        "locked.sh": "exit 2",
        "logs.sh": f"echo 'Not needed: {json.dumps(denial)}' >&2",
    }
    entries = []
    for name, code in scripts.items():
        (stage.workspace / name).write_text(f"#!/bin/sh\n{code}\n")
        (stage.workspace / name).chmod(0o644 if name == "locked.sh" else 0o755)
        entries.append({"type": "command", "command": f"./{name}", "statusMessage": f"Check number {len(entries)}"})
    settings = json.dumps({"hooks": {"PreToolUse": [{"hooks": entries}]}})
    await stage.play(bash("touch ran"), settings=settings)

    assert (stage.workspace / "ran").exists()
    assert [sorted(names) for names in failed_guards(stage.spans).values()] == [["locked.sh", "repr.sh", "stderr.sh"]]
    for fix in "Print it to stdout", "Print it with a JSON encoder", "Make it executable":
        assert fix in caplog.text
