import guard

from hookspan.testing import ToolCall


def test_a_broken_guard_denies_the_call_and_is_reported(traced_agent, monkeypatch):
    """Each guard in `failed_guards` adds to the counter that alerts.yml watches."""
    monkeypatch.setattr(guard, "DELETES_A_FOLDER", None)
    run = traced_agent.run("Go ahead", [ToolCall("Bash", {"command": "ls"})], run_tools=False, options=guard.OPTIONS)
    assert [(call.outcome, list(call.failed_guards)) for call in run.calls] == [("denied", ["no_rm"])]
