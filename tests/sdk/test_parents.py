import dataclasses
import time
import uuid

import anyio
import pytest
from claude_agent_sdk import PermissionResultAllow, create_sdk_mcp_server, tool
from opentelemetry import baggage, context

import hookspan
from hookspan.agents.claude.frames import TurnResult
from hookspan.sdk.tap import Tap
from hookspan.testing import Reply, ToolCall
from support import OLD, agent, answer, ask, audit, bash, hooks, results, since_0_2, streamed, tree, until

pytestmark = pytest.mark.anyio
with_and_without_hooks = pytest.mark.parametrize(
    "callbacks", [None, hooks(UserPromptSubmit=audit, PreToolUse=audit)], ids=["no hooks", "hooks"]
)


async def send(stage, client, prompt, **fields):
    with stage.app.start_as_current_span(f"request {prompt}"), hookspan.context(user_id=prompt):
        await client.query(streamed(prompt, **fields))


def requests_of_turns(stage):
    by_id = {span.context.span_id: span.name for span in stage.spans}
    return [(stage.parent(turn).name, *(by_id[link.context.span_id] for link in turn.links)) for turn in stage.turns]


@with_and_without_hooks
async def test_parallel_subagents_own_their_calls(stage, callbacks):
    for name in "left", "right":
        stage.model.script[name] = [bash(f"sleep 0.2; echo {name}", id=f"in-{name}"), f"{name} is done"]
    await stage.play(Reply(agent("left", id="left"), agent("right", id="right")), hooks=callbacks)
    for name in "left", "right":
        subagent = stage.parent(stage.call(f"in-{name}"))
        assert stage.parent(subagent) == stage.call(name)
        assert (subagent.attributes["input.value"], subagent.attributes["output.value"]) == (name, f"{name} is done")
        chats = [
            span.attributes["gen_ai.response.id"] for span in stage.children(subagent) if span.name.startswith("chat")
        ]
        assert chats == [served.id for served in stage.model.served if served.marker == name]
    stage.assert_chats_match_what_was_served()


@since_0_2("has no nested subagents")
@with_and_without_hooks
async def test_nested_subagents_own_their_calls_though_they_send_no_frames(stage, callbacks):
    stage.model.script |= {
        "outer": [agent("middle"), "Outer."],
        "middle": [bash("exit 3"), agent("inner"), "Middle."],
        "inner": [bash("echo deep", id="deep"), "Inner."],
    }
    await stage.play(agent("outer"), hooks=callbacks)
    assert [line for line in stage.tree() if "hook" not in line] == tree("""
        invoke_agent claude
          chat
          execute_tool Agent
            invoke_agent general-purpose
              chat
              execute_tool Agent
                invoke_agent general-purpose
                  chat
                  execute_tool Bash !exit_code
                  chat
                  execute_tool Agent
                    invoke_agent general-purpose
                      chat
                      execute_tool Bash
                      chat
                  chat
              chat
          chat
    """)
    assert stage.call("deep").attributes["gen_ai.tool.call.result"] == "deep"
    assert all("gen_ai.tool.call.arguments" in span.attributes for span in stage.all("execute_tool"))
    stage.assert_chats_match_what_was_served()
    stage.assert_turns_add_up_to_what_was_served()


@with_and_without_hooks
async def test_queued_prompts_merge_under_the_first_and_link_the_rest(stage, callbacks):
    stage.model.script["slow"] = [Reply("Done.", delay=1)]
    async with stage.client(hooks=callbacks) as client:
        await send(stage, client, "slow")
        await until(lambda: stage.model.requests)
        await send(stage, client, "second")
        await send(stage, client, "third")
        await results(client, 2)
        await send(stage, client, "fourth")
        await answer(client)
    assert requests_of_turns(stage) == [("request slow",), ("request second", "request third"), ("request fourth",)]
    assert [turn.attributes["input.value"] for turn in stage.turns] == ["slow", "second\nthird", "fourth"]
    assert [turn.attributes["user.id"] for turn in stage.turns] == ["slow", "second", "fourth"]
    assert stage.turns[1].start_time >= stage.turns[0].end_time


@pytest.mark.parametrize("with_uuid", [False, True])
@with_and_without_hooks
async def test_a_prompt_sent_while_a_tool_runs_joins_that_turn(stage, callbacks, with_uuid):
    stage.model.script["work"] = [bash("touch running; sleep 0.7"), "Done."]
    async with stage.client(hooks=callbacks) as client:
        await send(stage, client, "work")
        await until((stage.workspace / "running").exists)
        await send(stage, client, "also", **({"uuid": str(uuid.uuid4())} if with_uuid else {}))
        await answer(client)
        await send(stage, client, "later")
        await answer(client)
    assert requests_of_turns(stage) == [("request work", "request also"), ("request later",)]
    assert '"content":"also"' in stage.all("chat")[1].attributes["gen_ai.input.messages"]


@pytest.mark.parametrize("lag", [0, 0.3], ids=["read at once", "results read late"])
async def test_prompts_sent_back_to_back_are_each_accounted_for_once(stage, monkeypatch, lag):
    monkeypatch.setattr("hookspan.sdk.turns._ON_TIME", 10**10)  # So that a late result seems on time, as if by 5 ms.
    saw = Tap.saw
    monkeypatch.setattr(
        Tap, "saw", lambda tap, frame: time.sleep(lag * isinstance(frame, TurnResult)) or saw(tap, frame)
    )
    stage.model.script["one"] = [Reply("Done.", delay=0.3)]
    async with stage.client() as client:
        for prompt in "one", "two", "three":
            await send(stage, client, prompt)
        await until(lambda: "three" in "".join(turn.attributes["input.value"] for turn in stage.turns))
        done = len(stage.turns)
        await send(stage, client, "four")
        await until(lambda: len(stage.turns) > done)
    assert [name for turn in requests_of_turns(stage) for name in turn] == [
        f"request {n}" for n in ("one", "two", "three", "four")
    ]
    assert len(stage.turns) == len(stage.model.served)


@since_0_2("merges a queued slash command like any other prompt")
@pytest.mark.parametrize("is_loaded", [False, True], ids=["idle machine", "loaded machine"])
async def test_prompts_queued_behind_a_slash_command_merge_and_do_not_take_its_id(stage, monkeypatch, is_loaded):
    saw = Tap.saw

    def saw_late(tap, frame):
        # Under load a result is read late, and the time that the CLI states is a small part of the turn's.
        if isinstance(frame, TurnResult):
            time.sleep(0.1)
            frame = dataclasses.replace(frame, duration=0)
        saw(tap, frame)

    monkeypatch.setattr(Tap, "saw", saw_late if is_loaded else saw)
    stage.model.script["one"] = [Reply("Done.", delay=1)]
    async with stage.client() as client:
        for prompt in "one", "/compact", "two", "three":
            await send(stage, client, prompt)
        await results(client, 3)
    assert requests_of_turns(stage) == [("request one",), ("request /compact",), ("request two", "request three")]
    assert len({turn.attributes.get("hookspan.prompt.id") for turn in stage.turns}) == 3


async def test_the_note_of_an_interrupt_is_not_taken_for_the_next_prompt(stage):
    stops = []

    async def stop(payload, call_id, context):
        stops.append(payload)
        if len(stops) == 1:
            await anyio.sleep_forever()
        return {}

    stage.model.script["two"] = [Reply("Done.", delay=0.4)]
    async with stage.client(hooks=hooks(Stop=stop)) as client:
        await client.query("one")
        await until(lambda: stops)
        await until(lambda: '"promptId"' in stage.transcripts())  # That is where 0.1.x has the prompt's id.
        await client.interrupt()
        await answer(client)
        await ask(client, "two")
    first, second = (turn.attributes.get("hookspan.prompt.id") for turn in stage.turns)
    assert first != second


@with_and_without_hooks
async def test_a_woken_turn_does_not_take_the_next_users_prompt(stage, callbacks):
    # The command ends while the last response is on its way, so its news and the next prompt wait together.
    stage.model.script["start"] = [bash("sleep 0.2", run_in_background=True), Reply("Started.", delay=1.5)]
    async with stage.client(hooks=callbacks) as client:
        await send(stage, client, "start")
        await answer(client)
        await send(stage, client, "next")
        await results(client, 2)
    parents = {turn.attributes["hookspan.turn.origin"]: stage.parent(turn).name for turn in stage.turns[1:]}
    assert parents == {"task-notification": "invoke_agent claude", "user": "request next"}


async def test_callbacks_run_in_their_own_calls_context_with_the_current_requests_baggage(stage):
    def note(name):
        with stage.app.start_as_current_span(name) as span:
            span.set_attribute("tenant", baggage.get_baggage("tenant"))

    running = []

    @tool("look", "Looks.", {}, annotations={"readOnlyHint": True})
    async def look(arguments):
        running.append(arguments)
        await until(lambda: len(running) % 2 == 0)  # Until the turn's other call runs too.
        note("in handler")
        return {"content": [{"type": "text", "text": "seen"}]}

    async def guard(payload, call_id, _):
        note("in hook")
        return {}

    async def permit(name, arguments, _):
        note("in permission")
        return PermissionResultAllow()

    for tenant in "acme", "zeta":
        stage.model.script[tenant] = [Reply(*(ToolCall("mcp__eyes__look", id=f"{tenant}{n}") for n in (1, 2)))]
    server = create_sdk_mcp_server("eyes", tools=[look])
    options = {"mcp_servers": {"eyes": server}, "can_use_tool": permit, "hooks": hooks(PreToolUse=guard)}
    handlers = dict(getattr(server["instance"], "request_handlers", {}))
    async with stage.client(**options, allowed_tools=[]) as client:
        for tenant in "acme", "zeta":
            token = context.attach(baggage.set_baggage("tenant", tenant))
            await client.query(tenant)
            context.detach(token)
            await answer(client)
    for call in "acme1", "acme2", "zeta1", "zeta2":
        inside = [
            span
            for span in stage.all("in")
            if stage.call(call) in (stage.parent(span), stage.parent(stage.parent(span)))
        ]
        assert [(span.name, span.attributes["tenant"]) for span in inside] == [
            (name, call[:-1]) for name in ("in hook", "in permission", "in handler")
        ]
    assert dict(getattr(server["instance"], "request_handlers", {})) == handlers


@pytest.mark.parametrize("depth", [1] if OLD else [1, 2])
async def test_a_subagents_mcp_call_is_its_own_with_no_hook_to_say_so(stage, depth):
    @tool("look", "Looks.", {})
    async def look(arguments):
        return {"content": [{"type": "text", "text": "seen"}]}

    stage.model.script |= {"outer": [agent("inner")], "inner": [ToolCall("mcp__eyes__look", id="call")]}
    options = {"mcp_servers": {"eyes": create_sdk_mcp_server("eyes", tools=[look])}}
    await stage.play(agent("outer" if depth == 2 else "inner"), **options, allowed_tools=["Agent", "mcp__eyes__look"])
    assert stage.parent(stage.call("call")).attributes["input.value"] == "inner"
    assert stage.call("call").attributes["hookspan.tool.outcome"] == "ok"


async def test_concurrent_clients_never_cross(stage):
    async def serve(user):
        stage.model.script[user] = [bash(f"sleep 0.2; echo {user}")]
        async with stage.client({"attributes": {"tenant": "any", "app": "x"}}, hooks=hooks(PreToolUse=audit)) as client:
            with hookspan.context(user_id=user, session_id=f"chat of {user}", attributes={"tenant": user.upper()}):
                await client.query(user)
            turns[user] = hookspan.turn_of(await answer(client))

    turns = {}
    async with anyio.create_task_group() as group:
        for user in "ann", "bob", "cyd":
            group.start_soon(serve, user)
    for user, turn in turns.items():
        spans = [span for span in stage.spans if f"{span.context.trace_id:032x}" == turn.trace_id]
        assert [f"{span.context.span_id:016x}" for span in spans if span in stage.turns] == [turn.span_id]
        said = [[span.attributes[name] for name in ("user.id", "session.id", "tenant", "app")] for span in spans]
        assert said == [[user, f"chat of {user}", user.upper(), "x"]] * 5
        assert [span.attributes["gen_ai.tool.call.result"] for span in spans if "Bash" in span.name] == [user]


async def test_the_user_id_does_not_reach_the_agents_commands(stage):
    stage.model.script["go!"] = [bash("env > env.txt")]
    with hookspan.context(user_id="user-4711"):
        async with stage.client() as client:
            await ask(client)
    assert "user-4711" not in (stage.workspace / "env.txt").read_text()


@pytest.mark.parametrize("hooked", [True, pytest.param(False, marks=since_0_2("sends no sign of a forked command"))])
async def test_a_slash_command_that_forks_has_its_subagent_under_its_turn(stage, hooked):
    (skill := stage.workspace / ".claude" / "skills" / "fk").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: fk\ndescription: x\ncontext: fork\n---\nforked!\n")
    stage.model.script["forked!"] = [bash("echo hi", id="call"), "From the fork."]
    async with stage.client(setting_sources=["project"], hooks=hooks(PreToolUse=audit) if hooked else None) as client:
        await ask(client, "/fk")
        await ask(client)
    assert [turn.attributes["input.value"] for turn in stage.turns] == ["/fk", "go!"]
    assert stage.parent(stage.parent(stage.call("call"))) is stage.turns[0]
    assert stage.call("call").attributes["hookspan.tool.outcome"] == "ok"
    stage.assert_chats_match_what_was_served()


@since_0_2("sends no sign of a forked command")
async def test_a_command_that_forks_is_not_taken_for_the_news_of_an_earlier_task(stage):
    (skill := stage.workspace / ".claude" / "skills" / "fk").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: fk\ndescription: x\ncontext: fork\n---\nforked!\n")
    # The news of a subagent's own background command wakes no turn.
    stage.model.script["forked!"] = [bash("sleep 30", run_in_background=True)]
    async with stage.client(setting_sources=["project"]) as client:
        await ask(client, "/fk")
        await ask(client, "/fk")
    assert [turn.attributes.get("input.value") for turn in stage.turns] == ["/fk", "/fk"]
