"""A project with broken command hooks, and what each way in must say of them."""

import json

from hookspan.testing import Reply, ToolCall
from support import OLD, bash, verdict

SCRIPT = """
case "$(cat)" in
  *exits*) exit 1;; *sleeps*) sleep 5;; *blocks*) echo No. >&2; exit 2;;
  *flat*) echo '{"permissionDecision": "deny"}';; *wrong*) echo '{"decision": "deny"}';;
  *denies*) echo 'DENIAL';;
esac
""".replace("DENIAL", json.dumps(verdict("deny", "No.")))
COMMAND_CALLS = ["exits", "sleeps", "flat", "wrong", "blocks", "denies", "silent"]


def add_command_hooks(workspace):
    def group(matcher, command):
        return {"matcher": matcher, "hooks": [{"type": "command", "command": command, "timeout": 1}]}

    (workspace / ".claude").mkdir()
    (workspace / ".claude" / "guard.sh").write_text(SCRIPT)
    pre = [group("Bash", 'sh "$CLAUDE_PROJECT_DIR"/.claude/guard.sh --strict'), group("Write", "./gone.sh")]
    settings = {"hooks": {"PreToolUse": [*pre, group("bash", "true")], "Stop": [group("", "true")]}}
    (workspace / ".claude" / "settings.json").write_text(json.dumps(settings))
    steps = [bash(f"touch {word}", id=word) for word in COMMAND_CALLS]
    write = ToolCall("Write", {"file_path": str(workspace / "a"), "content": ""}, id="missing")
    return [*steps, write, Reply("Done.", delay=0.3)]  # 0.1.x writes its transcript late.


def check_command_hooks(spans):
    def about(call):
        runs = [(span.name, span.attributes.get("error.type")) for span in spans if span.parent_id == call.span_id]
        guards = call.attributes.get("hookspan.tool.failed_guards", ())
        return runs, list(guards), call.attributes.get("hookspan.tool.denied_by")

    name = "hook PreToolUse guard.sh"
    calls = {span.attributes["gen_ai.tool.call.id"]: span for span in spans if span.name.startswith("execute_tool")}
    assert {id_: about(call) for id_, call in calls.items()} == {
        "exits": ([(name, "exit_code")], ["guard.sh"], None),
        "sleeps": ([(name, "timeout")], ["guard.sh"], None),
        "flat": ([(name, "ignored_answer")], ["guard.sh"], None),
        "wrong": ([(name, "ignored_answer")], ["guard.sh"], None),
        "blocks": ([(name, None)], [], "guard.sh"),
        "denies": ([], [], None) if OLD else ([(name, None)], [], "guard.sh"),
        "silent": ([], [], None),
        "missing": ([("hook PreToolUse gone.sh", "not_found")], ["gone.sh"], None),
    }
    (turn,) = [span for span in spans if span.parent_id is None]
    at_stop = [span.name for span in spans if span.parent_id == turn.span_id and "hook" in span.name]
    assert at_stop == ["hook Stop true"] or OLD  # That one writes it down only after the turn.
    assert list(turn.attributes["hookspan.hook.dead_matchers"]) == ["PreToolUse bash"]
