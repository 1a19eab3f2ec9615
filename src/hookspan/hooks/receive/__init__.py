"""What a command hook does: translate the payload, gate its text, and append it to the spool.

At a turn's start and end it also starts a detached flush. The agent waits for all the rest, so this module imports
little, and leaves what only some hooks need to the function that needs it. No fault of ours may reach the agent: it
goes to `hooks.log`.
"""

from __future__ import annotations

import gc
import json
import os
import re
import sys

from ... import tools
from ..._compiled import Libraries
from ..._faults import Log
from ..._json import Json, mappings, parse, string
from ..._names import USER_ID
from ..._seen import session_file
from ...agents import hook_format
from ...agents.hook_event import CONTENT, HookEvent
from ...privacy import Gate, Policy
from ...privacy.personal import Personal
from ...privacy.policy import policy_from_environment
from .. import config, spool
from ..gates import gate_for, policy_as_json
from ..record import Record

# The events after which there may be something to seal.
ENDINGS = ("Stop", "StopFailure", "Interrupt", "SubagentStop", "SessionEnd")
_LONGEST_NAME = 256
_PLAIN_MATCHER = r"[A-Za-z]+(?:\|[A-Za-z]+)*"
_MAY_BE_LONG = (*CONTENT, "cwd", "log")


def run(at: int, home: str, agent: str, event_name: str = "") -> None:
    """Handles the payload on standard input. `_hook.py` calls this with the time at which its process began.

    `event_name` is for an agent whose payloads do not name their event.
    """
    Log.is_silent = True
    Libraries.are_wanted = False
    payloads = []
    with _Logged(home, agent):
        payloads = _read_payloads()

    flushes: dict[str, bool] = {}  # The sessions that are due one, and whether something of theirs has ended.
    for payload in payloads:
        with _Logged(home, agent):
            event = hook_format(agent).translate(payload, event_name, os.environ)
            if event is None or not (event.kind and event.session):
                continue
            event.at = event.at or at
            record = _spool(home, agent, event)
            if event.kind in ENDINGS:
                flushes[record.event.session] = True
            elif event.kind in ("UserPromptSubmit", "Woken") and record.pid:  # A follower needs a process to follow.
                flushes.setdefault(record.event.session, False)

    # These come last, so that a flush finds all the records.
    for session, has_ended in flushes.items():
        with _Logged(home, agent):
            _detach_flush(home, agent, session, has_ended)


def _read_payloads() -> list[Json]:
    data = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
    if isinstance(data, list):  # opencode sends several at once.
        return mappings(data)
    return mappings([data])


class _Logged:
    """Sends a fault to `hooks.log`, and goes on."""

    def __init__(self, home: str, agent: str) -> None:
        self._home = home
        self._agent = agent

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, OSError):
            spool.log(self._home, f"A hook of {self._agent} failed: {error}")
        elif error:  # Its text might quote the payload.
            spool.log(self._home, f"A hook of {self._agent} failed: {type(error).__name__}")
        return True


def _spool(home: str, agent: str, event: HookEvent) -> Record:
    """Writes the event to the spool, with its text gated, and returns the record. `event` keeps its own text."""
    try:
        settings = config.for_hook(home)
        policy = policy_from_environment(**settings.get("policy", {}))
    except ValueError as error:
        settings = {}
        policy = Policy(content=False)
        spool.log(home, f"No content is recorded until this is put right. {error}")
    event.traceparent = os.environ.get("TRACEPARENT")
    record = Record(agent=agent, event=event)
    record.update(**_about_session(home, agent, event, policy))

    gate = gate_for(policy, [record], is_awaited=True)
    record.event = _gated(gate, event)
    record.resource = _masked_resource(record.resource, policy)  # The policy may be stricter than at the start.
    if _may_be_masked(event, record.post_matchers):
        record.event.tool_response = None  # The flush takes from the log what the model got.
    record.policy = policy_as_json(policy) | {"content": gate.content}
    record.secrets = gate.secrets.digest

    if settings.get("track_files"):
        _spool_with_files(home, record, event, gate)
    else:
        spool.append(home, record)
    return record


def _spool_with_files(home: str, record: Record, event: HookEvent, gate: Gate) -> None:
    """Spools the record with what its call changed. `event` is the record's, as it was before the gate."""
    from .. import track_files

    record.event.files = track_files.around_call(home, record, event, gate)
    is_between_turns = event.kind in ENDINGS or event.kind == "UserPromptSubmit"
    try:
        # Not left to the flush, since a person may be about to type. First, since the record lets a flush seal.
        if is_between_turns and track_files.has_open_snapshots(home, record):
            from ..flush.leftovers import end_snapshots_in_hook

            end_snapshots_in_hook(home, record, gate)
    finally:
        spool.append(home, record)


def _gated(gate: Gate, event: HookEvent) -> HookEvent:
    """A copy of the event with only the text that the gate lets through.

    Ids and names are only cut to length, since they give the trace its shape. They pass the gate when a span is made.
    """
    facts = {}
    content = {}
    for name, value in vars(event).items():
        if name in CONTENT:
            if value is not None:
                content[name] = value
        elif isinstance(value, str) and name not in _MAY_BE_LONG:
            facts[name] = value[:_LONGEST_NAME]
        else:
            facts[name] = value

    allowed = gate.hook_input({"hook_event_name": event.kind, **content}, event.tool_name)
    gated = HookEvent()
    gated.update(**facts)
    for name in content:
        if name in allowed:
            scrubbed = gate.json(allowed[name]) or "null"
            gated.update(**{name: json.loads(scrubbed)})
    return gated


def _masked_resource(resource: str | None, policy: Policy) -> str | None:
    """The resource attributes, with the user's id and any personal data masked as the policy asks.

    It is done here, since the flush may be another session's, which lacks a key that only this agent's environment has.
    """
    if not resource or not (policy.pseudonym_key or policy.personal):
        return resource
    from ..._resource import resource_attributes, resource_text

    personal = Personal(policy)
    attributes = resource_attributes(resource)
    if USER_ID in attributes:
        attributes[USER_ID] = str(personal.user_id(attributes[USER_ID]))
    return resource_text({name: personal.scrub(value, name) for name, value in attributes.items()})


def _may_be_masked(event: HookEvent, post_matchers: list[str]) -> bool:
    """Whether someone else's PostToolUse hook may mask this call's output.

    Hooks run side by side, so ours is shown an output as it was before another hook masked it.
    """
    if event.tool_response is None or not post_matchers:
        return False
    if not all(re.fullmatch(_PLAIN_MATCHER, matcher) for matcher in post_matchers):
        return True  # The full rules for matchers would take long to load.
    named = {name for matcher in post_matchers for name in matcher.lower().split("|")}
    return not named.isdisjoint(tools.aliases(event.tool_name or ""))


def _about_session(home: str, agent: str, event: HookEvent, policy: Policy) -> Json:
    """The fields of a `Record` that hold for the whole session.

    Looking for the agent's process takes as long as the rest of a hook. So these are found out as a session starts,
    or at the first event that we hear, and kept in a file for the hooks that follow.
    """
    path = session_file(home, agent, event.session)
    known: Json = {}
    if os.path.exists(path):
        with open(path, "rb") as file:
            known = parse(file.read())
    if known and event.kind != "SessionStart":
        return known
    from .process import added_folders, find_agent

    project = string(known.get("project")) or event.cwd  # It stays where the session first began.
    added = _added_in_settings(agent, project)
    about: dict[str, object] = {
        "project": project,
        "resource": _masked_resource(_resource(agent, project), policy),
        "added": added,
        "post_matchers": _post_matchers(agent, project),
    }
    if process := find_agent(agent):
        pid, started = process
        about |= {"pid": pid, "pid_started": started, "added": added + added_folders(pid)}
    spool.make_folder(os.path.dirname(path))
    spool.write_whole(path, json.dumps(about).encode())
    return about


def _added_in_settings(agent: str, project: str | None) -> list[str]:
    """The further folders in which the agent's settings let it work."""
    if agent != "claude":
        return []
    from ...agents.claude.settings import added_in_settings, config_folder

    return added_in_settings(config_folder(os.environ), project)


def _post_matchers(agent: str, project: str | None) -> list[str]:
    """The matchers of other people's PostToolUse hooks."""
    if agent != "claude":
        return []
    from ...agents.claude.configured import configured
    from ...agents.claude.plugins import enabled_plugins
    from ...agents.claude.settings import config_folder, plugin_hooks, settings_of

    claude_home = config_folder(os.environ)
    plugins = enabled_plugins(claude_home, project)
    hooks = configured([*settings_of(claude_home, project), *plugin_hooks(plugins)])
    return [hook.matcher or "*" for hook in hooks if hook.event == "PostToolUse"]


def _resource(agent: str, project: str | None) -> str | None:
    """The `OTEL_RESOURCE_ATTRIBUTES` that the agent was given."""
    env: Json = os.environ
    if agent == "claude":  # It keeps the `OTEL_*` variables from its hooks.
        from ...agents.claude.settings import config_folder, settings_env

        env = {**env, **settings_env(config_folder(os.environ), project)}
    return string(env.get("OTEL_RESOURCE_ATTRIBUTES"))


def _detach_flush(home: str, agent: str, session: str, has_ended: bool) -> None:
    """Starts a flush in a process that outlives this hook.

    An agent kills a hook's children, so this forks twice, with a new session between. It also waits for whoever holds
    the hook's pipes, so the flush closes them.
    """
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if os.fork() == 0:
            nothing = os.open(os.devnull, os.O_RDWR)
            for descriptor in 0, 1, 2:
                os.dup2(nothing, descriptor)
            os.closerange(3, 1024)
            os.chdir("/")
            gc.enable()  # `_hook.py` turned it off, and a follower may live long.
            from ..flush.follow import flush_and_follow

            flush_and_follow(home, agent, session, has_ended)
    finally:
        os._exit(0)
