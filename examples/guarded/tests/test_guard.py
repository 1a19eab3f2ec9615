import pytest
from guard import OPTIONS

from hookspan.testing import ToolCall


@pytest.mark.parametrize(
    ("command", "outcome"), [("rm -rf /", "denied"), ("cd src && rm -r .", "denied"), ("rm a.txt", "allowed")]
)
def test_only_folders_are_safe(traced_agent, command, outcome):
    run = traced_agent.run("Go ahead", [ToolCall("Bash", {"command": command})], run_tools=False, options=OPTIONS)
    assert [call.outcome for call in run.calls] == [outcome]


@pytest.mark.vcr
def test_cleanup(traced_agent):
    """Its cassettes hold a real CLI's payload fields and a scripted model's replies."""
    (traced_agent.workspace / "build").mkdir()
    run = traced_agent.run("Tidy the build folder", options=OPTIONS)
    assert [(call.name, call.outcome, call.denied_by) for call in run.calls] == [("Bash", "denied", "no_rm")]
    assert (traced_agent.workspace / "build").exists()
