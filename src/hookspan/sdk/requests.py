"""What the CLI's requests to the application (a hook, a permission, an MCP call) show about the turn.

They are often the only sign of when a call began, and the first sign of a turn or a subagent. A request is looked at
here as it is read, in order with the frames around it. Its callback runs later, in a task of its own (`callbacks`).
"""

from __future__ import annotations

from .. import tools
from .._json import mapping
from ..agents.claude.answers import TOOL_EVENTS
from ..agents.claude.frames import WORKFLOW_AGENT, Launch, Request
from ..agents.claude.wire import launch_of
from .calls import OpenCall
from .connection import Connection


def arrived(connection: Connection, request: Request, now: int) -> None:
    if request.tool and request.agent_id is None:
        connection.resume_deferred()
    if request.kind == "hook":
        _hook(connection, request, now)
    elif request.kind == "mcp":
        _mcp(connection, request, now)
    else:
        _start_call(connection, request, now)


def _mcp(connection: Connection, request: Request, now: int) -> None:
    """An MCP message does not say whose call it is, and it can come before the frame or the line that does."""
    if not connection.find_call(request.call_id):
        connection.tasks.read(now, give_up=False)
    if not connection.find_call(request.call_id):
        running = [subagent for subagent in connection.tasks.subagents if subagent.ended_at is None]
        caller = next((subagent for subagent in running if subagent.next_tool == request.tool), None)
        if caller:
            request.agent_id = caller.agent_id
            caller.next_tool = None
        elif running:
            return  # A span cannot change its parent, so this one waits until the call is known.
    if call := _start_call(connection, request, now):
        call.ran = True


def _hook(connection: Connection, request: Request, now: int) -> None:
    connection.gate.paths.learn(request.payload)
    if request.agent_id is None:
        _main_hook(connection, request, now)
    elif request.event in ("SubagentStart", *TOOL_EVENTS) and not connection.tasks.running(request.agent_id):
        launch = Launch(request.agent_id, request.agent_type)
        if request.agent_type == WORKFLOW_AGENT:
            connection.tasks.workflow_agent_seen(launch, now)
        connection.fork_command(now, launch)
        if request.event == "SubagentStart" and not connection.tasks.running(request.agent_id):
            _adopt(connection, launch, now)
    if request.event in TOOL_EVENTS:
        call = _start_call(connection, request, now)
        if call and request.result:
            request.result.at = now
            call.reported = request.result
            call.ran = True
    if connection.turn:
        connection.turn.open()


def _main_hook(connection: Connection, request: Request, now: int) -> None:
    if request.event == "UserPromptSubmit" or (connection.prompts.waiting and request.event != "Notification"):
        connection.begin_turn(now)
    if request.session_id != connection.transcripts.session_id:
        connection.follow(request.session_id, request.transcript_path)
    if turn := connection.turn:
        turn.identify(None, request.prompt_id)
        if request.event == "UserPromptSubmit":
            turn.prompt_submitted(request.prompt)


def _start_call(connection: Connection, request: Request, now: int) -> OpenCall | None:
    found = connection.find_call(request.call_id)
    conversation = found[0] if found else connection.conversation_of(request.agent_id)
    if conversation is None or request.call_id is None:
        return None
    input_ = dict(request.input) if isinstance(request.input, dict) else None  # The callback may change its own copy.
    call = conversation.calls.get(request.call_id, request.tool, input_, now)
    call.is_new |= request.event == "PreToolUse"
    has_run = request.result is not None
    if not has_run:
        conversation.calls.start(call, now)
    elif request.duration is None:
        conversation.calls.start_in_turn(call)
    else:
        conversation.calls.start(call, now - request.duration)
    # A hook's request can cross with another hook's rewrite, and still carry the old input. The others come later.
    is_after_rewrites = has_run or request.kind == "permission"
    if input_ is not None and (is_after_rewrites or call.input is None):
        conversation.calls.change_input(call, input_, now)
    return call


def _adopt(connection: Connection, launch: Launch, now: int) -> None:
    """0.1.x calls SubagentStart before it says which call launched the subagent. Take it if only one can have."""
    candidates = [
        (conversation, call)
        for conversation in connection.conversations()
        for call in conversation.calls.open.values()
        if tools.is_subagent(call.name)
        and not connection.tasks.launched_by(call.id)
        and (launch_of(mapping(call.input)).name or "general-purpose") == launch.name
    ]
    if len(candidates) == 1:
        connection.start_subagent(*candidates[0], now, launch)
