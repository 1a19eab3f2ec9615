"""How long an imported call took."""

from history.logs import at, imported, write
from hookspan._json import SECOND
from hookspan.store.spans import SpanStore


def test_commands_that_codex_ran_side_by_side_each_have_their_length(tmp_path):
    def line(seconds, outer, kind, **body):
        return {"timestamp": at(seconds), "type": outer, "payload": {"type": kind, **body}}

    def command(call_id):
        arguments = '{"cmd": "make test"}'
        return line(2, "response_item", "function_call", name="exec_command", arguments=arguments, call_id=call_id)

    def output(call_id):
        text = "Process exited with code 0\nOutput:\nPassed."
        return line(7, "response_item", "function_call_output", call_id=call_id, output=text)

    log = write(
        tmp_path / "rollout.jsonl",
        line(0, "session_meta", None, id="c1", cwd="/srv/shop"),
        line(0, "event_msg", "task_started", turn_id="t1"),
        line(1, "event_msg", "user_message", message="Go."),
        command("first"),
        command("second"),
        output("first"),
        output("second"),
        line(8, "event_msg", "task_complete"),
    )
    imported(log)

    calls = SpanStore(tmp_path / "state").spans("name LIKE 'execute_tool%'")
    assert [(call.end - call.start) / SECOND for call in calls] == [5, 5]
