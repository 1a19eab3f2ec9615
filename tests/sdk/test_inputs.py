"""A chat's input has the context and the files that its request carried."""

import json

import pytest

from hookspan.testing import Reply
from support import ask, hooks, loaded, since_0_2, since_0_2_205

pytestmark = pytest.mark.anyio


def parts_sent(chat):
    return [part for message in loaded(chat, "gen_ai.input.messages") for part in message["parts"]]


@since_0_2("does not report it as blocked")
async def test_a_blocked_prompt_takes_only_its_own_context_with_it(stage):
    async def refuse(payload, call_id, context):
        if payload["prompt"] == "Forbidden":
            return {"decision": "block", "reason": "Not now."}
        return {}

    async def annotate(payload, call_id, context):
        added = {"hookEventName": "UserPromptSubmit", "additionalContext": f"About {payload['prompt']}"}
        return {"hookSpecificOutput": added}

    settings = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo House rules"}]}]}}
    async with stage.client(settings=json.dumps(settings), hooks=hooks(UserPromptSubmit=[annotate, refuse])) as client:
        await ask(client, "Forbidden")
        await ask(client, "Allowed")

    assert "House rules" in json.dumps(stage.model.requests)
    assert "About Forbidden" not in json.dumps(stage.model.requests)
    assert [part["content"] for part in parts_sent(stage.one("chat"))] == ["House rules", "Allowed", "About Allowed"]


async def test_a_file_attached_from_outside_the_workspace_has_its_path_scrubbed(stage):
    (stage.box.home / "outside.txt").write_text("Text.")
    (stage.workspace / "inside.txt").write_text("Text.")
    async with stage.client() as client:
        await ask(client, "Compare @inside.txt with @~/outside.txt")

    names = [part["uri"] for part in parts_sent(stage.one("chat")) if part["type"] == "uri"]
    assert sorted(names) == ["inside.txt", "~/outside.txt"]


@since_0_2_205("may summarise the prompt too")
async def test_a_prompt_that_sets_off_a_compaction_is_in_the_next_chat(stage):
    stage.model.script["Fill"] = [Reply("Full.", usage={"input_tokens": 975_000})]
    async with stage.client() as client:
        for prompt in "Begin", "Fill", "Carry on":
            await ask(client, prompt)

    assert len(stage.all("compact")) == 1
    assert "Carry on" in json.dumps(stage.model.requests[-1])
    assert [part["content"] for part in parts_sent(stage.all("chat")[-1])] == ["Carry on"]
