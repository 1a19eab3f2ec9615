"""Learns what it can of the turn from the CLI's requests to the application: a hook, a permission, an MCP call.

A request is often the only sign of when a call began, and the first sign of a turn or a subagent. It is looked at here
as it is read, in order with the frames around it. Its callback runs later, in a task of its own (`callbacks`).
"""

from __future__ import annotations

from .. import tools
from .._json import mapping
from ..agents.claude.answers import TOOL_EVENTS
from ..agents.claude.frames import WORKFLOW_AGENT, Launch, Request
from ..agents.claude.wire import launch_of
from .calls import OpenCall
from .connection import Connection
from .conversation import Conversation
from .subagents import Subagent
from .tasks import DEFAULT_SUBAGENT


def arrived(connection: Connection, request: Request, now: int) -> None:
    """Acts on a request that was read at `now`."""
    is_main_agents_call = request.tool and request.agent_id is None
    if is_main_agents_call and connection.may_resume_call:
        connection.begin_deferred_turn()

    if request.kind == "hook":
        _hook(connection, request, now)
    elif request.kind == "mcp":
        _mcp(connection, request, now)
    else:
        _start_call(connection, request, now)


def _mcp(connection: Connection, request: Request, now: int) -> None:
    """Starts the call of an in-process MCP tool.

    An MCP message does not say whose call it is, and it can come before the frame or the transcript's line that does.
    """
    if not connection.find_call(request.call_id):
        connection.tasks.read(now, give_up=False)  # A subagent's transcript may have it.
    if not connection.find_call(request.call_id):
        # A span cannot change its parent, so a call that could be anyone's has none until the call is known.
        if connection.tasks.has_workflows:  # Their subagents announce no calls, and may be announced late themselves.
            return
        if running := connection.tasks.all_running():
            callers = [subagent for subagent in running if _is_about_to_call(subagent, request.tool)]
            if len(callers) != 1:
                return
            request.agent_id = callers[0].agent_id
    if call := _start_call(connection, request, now):
        call.ran = True
        for subagent in connection.tasks.subagents:
            if call.id in subagent.conversation.calls.open:
                subagent.next_tool = None  # The hint was about this call, and must not claim another agent's.


def _is_about_to_call(subagent: Subagent, tool: str) -> bool:
    """Whether it has announced a call of this tool, and is not known to have made it."""
    has_made_it = any(call.name == tool for call in subagent.conversation.calls.open.values())
    return subagent.next_tool == tool and not has_made_it


def _hook(connection: Connection, request: Request, now: int) -> None:
    connection.gate.paths.learn(request.payload)
    if request.agent_id is None:
        _main_agents_hook(connection, request, now)
    else:
        _subagents_hook(connection, request, now)

    if request.event in TOOL_EVENTS:
        call = _start_call(connection, request, now)
        if call and request.result:  # It is a Post hook.
            request.result.at = now
            call.reported = request.result
            call.ran = True
    if connection.turn:
        connection.turn.open()  # The callback is about to run, and its span needs a parent.


def _main_agents_hook(connection: Connection, request: Request, now: int) -> None:
    """Begins the turn if this hook is the first sign of it, and notes which session and prompt the hook names."""
    is_submission = request.event == "UserPromptSubmit"
    # While a prompt waits, any hook shows that the CLI has taken it up, but for a Notification, which needs no turn.
    if is_submission or (connection.prompts.waiting and request.event != "Notification"):
        connection.ensure_turn(now)
    if request.session_id != connection.transcripts.session_id:
        connection.follow_session(request.session_id, request.transcript_path)
    if turn := connection.turn:
        turn.identify(prompt_id=request.prompt_id)
        if is_submission:
            turn.prompt_submitted(request.prompt)


def _subagents_hook(connection: Connection, request: Request, now: int) -> None:
    """Starts the subagent if this hook is the first sign of it, and it is clear what launched it."""
    # Other events do not show that a subagent is running: /compact fires SubagentStop with none.
    shows_it_running = request.event == "SubagentStart" or request.event in TOOL_EVENTS
    if not shows_it_running or connection.tasks.running(request.agent_id):
        return
    launch = Launch(agent_id=request.agent_id, name=request.agent_type)
    if request.agent_type == WORKFLOW_AGENT:
        connection.tasks.workflow_agent_seen(launch, now)
    connection.start_if_forked(now, launch)
    if request.event == "SubagentStart" and not connection.tasks.running(request.agent_id):
        _start_under_only_candidate(connection, launch, now)


def _start_under_only_candidate(connection: Connection, launch: Launch, now: int) -> None:
    """Starts a subagent if only one open call can have launched it.

    SDK 0.1.x calls SubagentStart before it says which call that was.
    """
    candidates: list[tuple[Conversation, OpenCall]] = []
    for conversation in connection.conversations():
        for call in conversation.calls.open.values():
            if not tools.is_subagent(call.name) or connection.tasks.launched_by(call.id):
                continue
            asked_for = launch_of(mapping(call.input)).name or DEFAULT_SUBAGENT
            if asked_for == launch.name:
                candidates.append((conversation, call))
    if len(candidates) == 1:
        parent, call = candidates[0]
        connection.start_subagent(parent, call, at=now, launch=launch)


def _start_call(connection: Connection, request: Request, now: int) -> OpenCall | None:
    """Starts the span of the call that a request is about, unless it has one, and notes the input that will run."""
    conversation = _caller(connection, request)
    if conversation is None or request.call_id is None:
        return None
    calls = conversation.calls
    input_ = None
    if isinstance(request.input, dict):
        input_ = dict(request.input)  # A copy, since the callback may change the one that it is given.
    call = calls.get(request.call_id, name=request.tool, input_=input_, at=now)
    if request.event == "PreToolUse":
        call.is_new = True

    has_run = request.result is not None
    if not has_run:
        calls.start(call, now)
    elif request.duration is None:
        calls.start_by_order(call)
    else:
        calls.start(call, now - request.duration)

    # A hook's request can cross with another hook's rewrite, and still carry the old input. A permission request and
    # a Post hook come after all rewrites.
    is_after_rewrites = has_run or request.kind == "permission"
    if input_ is not None and (is_after_rewrites or call.input is None):
        calls.change_input(call, input_, now)
    return call


def _caller(connection: Connection, request: Request) -> Conversation | None:
    """The conversation that has the request's call or, for a call that is new to us, that of the agent it names."""
    if found := connection.find_call(request.call_id):
        conversation, _ = found
        return conversation
    return connection.conversation_of(request.agent_id)
