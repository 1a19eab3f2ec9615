"""What a transcript says of each run of a hook that settings or a plugin configure.

The CLI records a run that prints, fails or blocks. One that succeeds in silence leaves nothing, except at Stop.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from ..._json import Json, count, mapping, mappings, nanoseconds, parse, string
from ...events import Failure
from ..entries import HookRun
from ..hooks_file import MARK
from .answers import verdict_of
from .configured import ConfiguredHook, name_of
from .matchers import Tools

_BLOCKED = re.compile(r"(?s)(\w+)(?::\S+ hook error: | operation blocked by hook:\n)(?:\[(.*?)\]: )?(.*)")


def name_the_rest(run: HookRun, tool: str | None, hooks: list[ConfiguredHook]) -> HookRun | None:
    """Adds its matcher. A refusal in JSON names no command, so that one is named if only one hook can have made it."""
    firing = [hook for hook in hooks if hook.event == run.event and (tool is None or Tools().fires(hook.matcher, tool))]
    named = [hook for hook in firing if run.name in (None, hook.name)]
    if run.name is None and len(named) != 1:
        return None
    run.name = run.name or named[0].name
    run.matcher = named[0].matcher if named else None
    return run


def run_of(attachment: Json, at: int, prompts: Collection[object] = ()) -> HookRun | None:
    """A hook that asks a model has its prompt where others have a command. Those in `prompts` must not become names."""
    kind = attachment.get("type")
    blocking = mapping(attachment.get("blockingError"))
    command = string(attachment.get("command") or blocking.get("command"))
    event = string(attachment.get("hookEvent"))
    if not (command and event) or MARK in command or command == "callback":
        return None
    name = "prompt" if command in prompts else name_of(command)
    run = HookRun(at, event, name, string(attachment.get("toolUseID")))
    run.duration = nanoseconds(attachment.get("durationMs")) or 0
    output = (string(attachment.get("stdout")) or "").strip()
    if kind == "hook_blocking_error":
        run.decision = "block"
        run.reason = (string(blocking.get("blockingError")) or "").removeprefix(f"[{command}]: ")
    elif kind == "hook_cancelled":
        timed_out = attachment.get("timedOut", True)
        run.failure = Failure("timeout", "The command timed out.") if timed_out else None
        run.mistake = "It timed out, and so decided nothing." if timed_out else None
    elif kind == "hook_success" or "validation failed" in str(attachment.get("stderr"))[:100]:
        _judge(run, output)
    if kind in ("hook_non_blocking_error", "hook_error_during_execution") and run.failure is None:
        code = count(attachment.get("exitCode"))
        run.failure = Failure("not_found" if code == 127 else "exit_code", string(attachment.get("stderr")), code)
        run.mistake = "Its script was not found." if code == 127 else "It failed. Only exit code 2 blocks."
        if command in prompts:
            run.mistake = "The model that it asked gave no valid verdict."
    return run


def prompts_at_stop(summary: Json) -> list[object]:
    """`/goal` makes such a hook of what the user typed."""
    return [about.get("command") for about in mappings(summary.get("hookInfos")) if "promptText" in about]


def runs_at_stop(summary: Json, at: int, prompts: Collection[object]) -> Iterator[HookRun]:
    for about in mappings(summary.get("hookInfos")):
        if run := run_of({**about, "hookEvent": "Stop", "toolUseID": summary.get("toolUseID")}, at, prompts):
            yield run


def refusal_in(text: str, at: int, call_id: str | None = None) -> HookRun | None:
    """From the words with which the CLI reports that a hook blocked a call or a prompt."""
    blocked = _BLOCKED.match(text)
    if blocked is None:
        return None
    event, command, reason = blocked.groups()
    reason = reason.partition("\n\nOriginal prompt:")[0].strip()
    return HookRun(at, event, name_of(command) if command else None, call_id, decision="block", reason=reason)


def _judge(run: HookRun, output: str) -> None:
    answer = parse(output)
    if answer:
        verdict = verdict_of(run.event, answer, {})
        run.decision = verdict.decision
        run.reason = string(verdict.reason)
        run.stops_turn = verdict.stops_turn
        run.mistake = verdict.mistake
        run.updated_input = verdict.updated_input
    elif re.search(r"""["'](?:permissionDecision|decision|behavior)["']: ?["'](?:deny|block)""", output):
        run.mistake = "The answer has no effect: the output must be one JSON object, with nothing around it."
    if run.mistake:
        run.failure = Failure("ignored_answer", run.mistake)
