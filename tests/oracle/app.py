"""The application of a scenario. It has a process of its own, which may be killed, and keeps a diary on disk."""

import itertools
import json
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import anyio
import claude_agent_sdk as sdk
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport
from mcp.types import ToolAnnotations

import hookspan
from oracle import tools
from oracle.plan import CRASH, MISSING, NONCE

ALLOWED = ["Bash", "Read", "Write", "Agent", "Skill", "Workflow", "SendMessage", "mcp__app", "mcp__server"]
GUARDED_EVENTS = (
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "UserPromptSubmit",
    "SubagentStart",
    "PostToolBatch",
)
REWRITER_SECONDS = 0.05  # It answers after the guard.
QUIET_SECONDS = 0.6
PATIENCE_SECONDS = 90
BLOCKED_PROMPT = "Never do <<prompt that is blocked>>"
OPTIONS = {
    "max_turns": {"max_turns": 2},
    "structured output": {"output_format": {"type": "json_schema", "schema": {"type": "object"}}},
    "fallback model": {"fallback_model": "claude-haiku-4-5"},
    "accept edits": {"permission_mode": "acceptEdits"},
}


def main(plan, env, diary_path, endpoint):
    """What the app's process runs."""
    os.environ.clear()
    os.environ.update(env)
    diary = Diary(diary_path)
    diary.listen_to_the_wire()
    sys.stderr = open(diary_path.with_name("app.stderr"), "w", buffering=1)  # noqa: SIM115 - Until the process ends.
    scenario = plan.scenario
    if scenario.watched_by == "hooks":
        anyio.run(App(plan, diary, sdk.ClaudeSDKClient).run)
        return
    tracing = hookspan.configure(endpoint=endpoint, policy=hookspan.Policy(content=scenario.content))
    anyio.run(App(plan, diary, hookspan.TracedClient).run)
    tracing.shutdown()


class Diary:
    def __init__(self, path):
        self._path = path
        self.cli_is_idle = True  # The SDK keeps this news from the app.

    def note(self, kind, **facts):
        with open(self._path, "a") as file:
            print(json.dumps({"kind": kind, "at": time.time_ns(), **facts}), file=file)

    def listen_to_the_wire(self):
        """Notes all that passes between the SDK and the CLI, beneath hookspan's own tap."""
        read = SubprocessCLITransport.read_messages
        write = SubprocessCLITransport.write

        async def noted_read(transport):
            async for frame in read(transport):
                self.note("read", frame=frame)
                if frame.get("subtype") == "session_state_changed":
                    self.cli_is_idle = frame["state"] == "idle"
                yield frame

        async def noted_write(transport, data):
            self.note("wrote", frame=json.loads(data))
            await write(transport, data)

        SubprocessCLITransport.read_messages = noted_read
        SubprocessCLITransport.write = noted_write


class App:
    def __init__(self, plan, diary, client_class):
        self._plan = plan
        self._scenario = plan.scenario
        self._diary = diary
        self._client_class = client_class
        self._session_id = None
        self._must_refuse_stop = False
        self._shown_to_clerk = set()
        self._nonces = itertools.count(1)  # Not the time, so that a replay's callbacks give the same answers.

    async def run(self):
        for turns in _by_connection(self._plan.steps):
            first_turn, _ = turns[0]
            options = self.options(resume=self._session_id, fork=first_turn.before == "fork")
            self._diary.note("connecting", resume=options.resume, fork=options.fork_session)
            async with self._client_class(options) as client, anyio.create_task_group() as tasks:
                progress = Progress(self._diary)
                tasks.start_soon(progress.follow, client)
                with anyio.fail_after(PATIENCE_SECONDS):
                    for turn, prompt in turns:
                        await self._take_turn(client, progress, turn, prompt)
                self._session_id = progress.session_id
                tasks.cancel_scope.cancel()
                self._diary.note("closing")
            self._diary.note("closed")

    async def _take_turn(self, client, progress, turn, prompt):
        if turn.before.startswith("/") and prompt is not self._plan.prompts[0]:
            await progress.send(client, turn.before)
            await progress.come_to_rest()
        if turn.before == "another model":
            await client.set_model("claude-sonnet-4-6")
        if turn.before == "a blocked prompt":
            await progress.send(client, BLOCKED_PROMPT)
            await progress.come_to_rest()
        if turn.before == "a deferred call":
            await progress.see_deferred_turn_out()
        self.prepare_for_turn(turn.stop_is_refused)
        await progress.send(client, prompt.content)
        await progress.has_begun.wait()
        if prompt is self._plan.prompts[-1] and self._scenario.ending != "closes":
            await anyio.sleep(self._scenario.ends_after)
            self._diary.note("killed")
            if self._scenario.ending == "leaves":  # It closes its client in the middle of the turn.
                return
            os.kill(os.getpid(), getattr(signal, self._scenario.ending))
        if turn.meanwhile == "another prompt":
            await progress.send(client, prompt.follow_up)
        if turn.meanwhile == "interrupt":
            await anyio.sleep(0.2)
            self._diary.note("interrupting")
            await client.interrupt()
        await progress.come_to_rest()

    def prepare_for_turn(self, stop_is_refused):
        self._diary.note("preparing", stop_is_refused=stop_is_refused)
        self._must_refuse_stop = stop_is_refused

    def options(self, resume, fork):
        scenario = self._scenario
        workspace = self._plan.workspace
        custom = sdk.AgentDefinition(description="Helps.", prompt="You help.", model="haiku")
        options = sdk.ClaudeAgentOptions(
            cwd=workspace,
            permission_mode="default",
            setting_sources=["user", "project", "local"],
            allowed_tools=ALLOWED,
            model=None if scenario.model == "default" else scenario.model,
            agents={"custom": custom},
            hooks=self._hooks(),
            can_use_tool=self._approver if scenario.approves else None,
            mcp_servers=self._servers(),
            include_partial_messages=scenario.partial_messages,
            resume=resume,
            fork_session=bool(resume) and fork,
            env={"CLAUDE_CODE_FORK_SUBAGENT": "1"} if self._plan.has_fork else {},
        )
        return replace(options, **OPTIONS.get(scenario.option, {}))

    def _hooks(self):
        observer = self._callback("observer")
        guard = self._callback("guard")
        callbacks = [(event, observer) for event in self._scenario.observed]
        if self._scenario.guards.startswith("callback"):
            events = GUARDED_EVENTS if self._scenario.guards == "callback" else ["PreToolUse"]
            callbacks += [(event, guard) for event in events]
            callbacks.append(("PreToolUse", self._callback("rewriter", seconds=REWRITER_SECONDS)))
        if any(turn.stop_is_refused for turn in self._scenario.turns):
            callbacks.append(("Stop", self._callback("foreman")))
        if any(turn.before == "a blocked prompt" for turn in self._scenario.turns):
            callbacks.append(("UserPromptSubmit", self._callback("doorman")))
        if any(turn.before == "a deferred call" for turn in self._scenario.turns):
            callbacks.append(("PreToolUse", self._callback("clerk")))
        hooks = {}
        for event, callback in callbacks:
            hooks.setdefault(event, []).append(sdk.HookMatcher(hooks=[callback]))
        return hooks

    def _callback(self, name, seconds=0):
        async def callback(payload, _, context):
            event = payload["hook_event_name"]
            call_id = payload.get("tool_use_id")
            self._diary.note("callback", name=name, event=event, call_id=call_id, input=payload.get("tool_input"))
            nonce = next(self._nonces)
            await anyio.sleep(seconds)
            if name == "foreman":
                return self._answer_at_stop(nonce)
            if name == "doorman" and payload["prompt"] == BLOCKED_PROMPT:
                return {"decision": "block", "reason": "The doorman says no."}
            if name == "clerk":  # It defers a call only once.
                if call_id in self._shown_to_clerk:
                    return {}
                self._shown_to_clerk.add(call_id)
            return answer_of(self._plan, name, event, call_id, nonce)

        callback.__name__ = name
        return callback

    def _answer_at_stop(self, nonce):
        if not self._must_refuse_stop:
            return {}
        self._must_refuse_stop = False
        return {"decision": "block", "reason": f"Go on with <<context Stop {nonce}>>"}

    async def _approver(self, tool, tool_input, request):
        self._diary.note("approver", call_id=request.tool_use_id, input=tool_input)
        answer = answer_of(self._plan, "approver", "can_use_tool", request.tool_use_id)
        if "message" in answer:
            return sdk.PermissionResultDeny(**answer)
        return sdk.PermissionResultAllow(**answer)

    def _servers(self):
        workspace = self._plan.workspace

        async def work(arguments):
            tools.begin(workspace, arguments)
            await anyio.sleep(arguments["seconds"])
            content = tools.finish(workspace, arguments)
            if arguments["fails"]:
                raise ConnectionError(content[0]["text"])
            return {"content": content}

        used = {call.name for call in self._plan.calls.values()}
        servers = {}
        if any(name.startswith("mcp__app") for name in used):
            only_reads = ToolAnnotations(readOnlyHint=True)
            own_tools = [
                sdk.tool("work", "Works.", tools.SCHEMA)(work),
                sdk.tool("look", "Looks.", tools.SCHEMA, annotations=only_reads)(work),
            ]
            servers["app"] = sdk.create_sdk_mcp_server("app", tools=own_tools)
        if "mcp__server__work" in used:
            servers["server"] = {"command": sys.executable, "args": ["-S", str(Path(tools.__file__)), str(workspace)]}
        if self._scenario.option == "dead server":
            servers["dead"] = {"command": str(workspace / "no-such-server")}
        return servers


class BrokenHookError(Exception):
    pass


def answer_of(plan, hook, event, call_id, nonce=None):
    answer = plan.answers.get((hook, event, call_id), {})
    if answer in (CRASH, MISSING):
        raise BrokenHookError(hook)
    return json.loads(json.dumps(answer).replace(NONCE, str(nonce or time.time_ns())))


def _by_connection(turns):
    """A turn that resumes or forks the session has a new connection."""
    connections = []
    for turn, prompt in turns:
        if not connections or turn.before in ("resume", "fork", "a deferred call"):
            connections.append([])
        connections[-1].append((turn, prompt))
    return connections


class Progress:
    """Reads all of a client's messages, to know when the CLI has nothing more to do."""

    def __init__(self, diary):
        self._diary = diary
        self.session_id = None
        self.has_begun = anyio.Event()
        self._is_in_turn = False
        self._may_go_on = False  # The CLI may begin a turn of its own, for a queued prompt or for news of a task.
        self._tasks = set()
        self._last_heard = 0

    async def send(self, client, content):
        async def one_message():
            yield {"type": "user", "message": {"role": "user", "content": content}}

        self._may_go_on |= self._is_in_turn
        self._is_in_turn = True
        self._last_heard = anyio.current_time()
        self.has_begun = anyio.Event()
        await client.query(one_message())

    async def follow(self, client):
        async for message in client.receive_messages():
            self._last_heard = anyio.current_time()
            if isinstance(message, sdk.AssistantMessage | sdk.ResultMessage):
                self.has_begun.set()
            if isinstance(message, sdk.ResultMessage):
                self._is_in_turn = False
                self.session_id = message.session_id
            elif isinstance(message, sdk.SystemMessage):
                self._note_system(message)

    def _note_system(self, message):
        if message.subtype == "init":
            self._is_in_turn = True
        elif message.subtype == "task_started":
            self._tasks.add(message.data["task_id"])
            self._may_go_on = True
        elif message.subtype == "task_notification":
            self._tasks.discard(message.data["task_id"])
            self._may_go_on = True  # The task may be one that the session's previous process left.

    async def see_deferred_turn_out(self):
        """The CLI begins that turn by itself, as soon as the session is resumed."""
        self._is_in_turn = True
        await self.come_to_rest()

    async def come_to_rest(self):
        while self._is_in_turn or self._tasks or self._may_still_go_on():
            await anyio.sleep(0.02)
        self._may_go_on = False

    def _may_still_go_on(self):
        has_been_quiet = anyio.current_time() - self._last_heard > QUIET_SECONDS
        return self._may_go_on and not (has_been_quiet and self._diary.cli_is_idle)
