"""Through the command hooks, private and masked output reaches neither a span nor any file of hookspan's."""

import json

from agents.runners import only
from agents.support import configure, home
from hookspan.testing import ToolCall
from support import bash, since_0_2_205

pytestmark = [only("claude"), since_0_2_205("saves and masks results in other ways")]


def all_bytes():
    return b"".join(path.read_bytes() for path in home().rglob("*") if path.is_file())


def test_a_private_tools_saved_result_is_withheld_when_a_resumed_session_reads_it(agent):
    configure('[policy]\nprivate_tools = ["Bash"]\n')
    agent.model.script["dump"] = [bash("yes SALARY | head -n 20000"), "Saved."]
    agent.run("dump")
    (saved,) = agent.box.home.glob(".claude/projects/**/tool-results/*")
    (agent.workspace / "menu").write_text("SOUP")
    reads = [ToolCall("Read", {"file_path": str(path), "limit": 2}) for path in (saved, agent.workspace / "menu")]
    agent.model.script["read"] = [*reads, "Done."]
    agent.run("read", "--continue")
    assert "2\\tSALARY" in json.dumps(agent.model.requests)
    assert "SOUP" in str(agent.spans())
    assert b"SALARY" not in all_bytes()


def test_what_another_command_hook_masks_is_not_kept(agent):
    output = {"stdout": "someone owes", "stderr": "", "interrupted": False}
    answer = {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}}
    agent.add_hook("PostToolUse", f"echo '{json.dumps(answer)}'")
    (agent.workspace / "a").write_text("Ann Lee owes")
    agent.model.script["go!"] = [bash("cat a"), "Done."]
    agent.run("go!")
    assert "someone owes" in str(agent.spans())
    assert b"Ann Lee" not in all_bytes()
