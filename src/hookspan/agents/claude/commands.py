"""Reads what a transcript says of each run of a hook that settings or a plugin configure, as a `HookRun`.

The CLI records a run that prints, fails or blocks. One that succeeds in silence leaves nothing, except at Stop. A
record does not say of which type its hook is. Its `command` is a command line, a URL, a prompt or a status message, and
the record of an HTTP hook that failed has none.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from ..._json import Json, count, mapping, mappings, nanoseconds, parse, string
from ..entries import HookRun
from ..hooks_file import MARK
from .answers import DECIDE_BEFOREHAND, verdict_of_printed
from .configured import ConfiguredHook, name_of, script_of
from .matchers import Tools

APPROVER = "can_use_tool"  # It stands for the event of that callback, and for its name where that is not known.
NAMED_BY_TYPE = ("http", "prompt", "agent", "mcp_tool", "callback")
UNKNOWN_TYPE = "hook"  # The name of a hook whose record does not show what it is.

# The CLI's own words, by which we know what became of a hook.
_BLOCKED = re.compile(r"(?s)(\w+)(?::\S+ hook error: | operation blocked by hook:\n)(?:\[(.*?)\]: )?(.*)")
_INVALID_REWRITE = re.compile(r"[^\n]{0,200}updatedInput[^\n]{0,200} failed schema validation")
_APPROVER_FAILED = re.compile(r"Tool permission request failed: (?!.*(?:AbortError|[Ss]tream closed))")
_DISCARDED_MASK = "PostToolUse hook returned updatedToolOutput"
_NOT_JSON = "Hook output looks like a JSON object but is not valid JSON"
_REFUSAL = re.compile(r"""["'](?:permissionDecision|decision|behavior)["']: ?["'](?:deny|block)""")
_NOT_WAITED_FOR = "not_waited_for"
_NO_VERDICT = "JSON validation failed"  # From a model. A command's error has more words.

# These programs exit with 2, the code that blocks, when they cannot so much as start a script.
_SCRIPT_IS_MISSING = re.compile(
    r"\S*python[\d.]*: can't open file |\S*sh: (?:\d+: )?(?:cannot|Can't) open |error: Failed to spawn: "
    r"|Can't open perl script |jq: error: Could not open |make: \*\*\* No rule to make target"
)
_SCRIPT_CANNOT_START = re.compile(
    r"\S+: (?:-c: )?(?:line )?\d+: (?:[Ss]yntax error|unexpected EOF)|(?s:usage: .*\n\S+: error: )"
)


def name_the_rest(run: HookRun, tool: str | None, hooks: list[ConfiguredHook]) -> HookRun | None:
    """Adds to `run` what the settings know: its matcher, and its name if its record left that in doubt.

    Returns None if the run cannot be put down to any hook, or if it only repeats another record.
    """
    if run.complains_of in ("input", "output") or run.event == APPROVER:
        return run
    firing = _hooks_that_fire(hooks, run.event, tool)
    if run.complains_of == "verdict" and not any(hook.type == "agent" for hook in firing):
        return None  # A hook of any other type has a record of its own.
    candidates = _hooks_that_fit(run, firing)
    if candidates:
        run.name = candidates[0].name
        run.matcher = candidates[0].matcher
    if run.name == "http" and run.server is None:
        servers = dict.fromkeys(_server_of(hook.command) for hook in candidates)
        run.server = " or ".join(servers)
    if run.name is None:
        return None
    return run


def _hooks_that_fire(hooks: list[ConfiguredHook], event: str, tool: str | None) -> list[ConfiguredHook]:
    of_event = [hook for hook in hooks if hook.event == event]
    if tool is None:
        return of_event
    return [hook for hook in of_event if Tools().fires(hook.matcher, tool)]


def _hooks_that_fit(run: HookRun, firing: list[ConfiguredHook]) -> list[ConfiguredHook]:
    """Those of the `firing` hooks whose run this may be, by the best evidence that there is."""
    if run.failure and run.failure.type == _NOT_WAITED_FOR:
        firing = [hook for hook in firing if hook.is_async]
    same_command = [hook for hook in firing if run.command in (hook.command, hook.status)]
    if run.command and same_command:
        return same_command
    same_name = [hook for hook in firing if hook.name == run.name]
    if same_name:
        return same_name
    # A refusal in JSON names no command, so it is named only if just one hook can have made it.
    if run.name in (None, UNKNOWN_TYPE, "prompt") and len(firing) == 1:
        return firing
    return []


def run_of(attachment: Json, at: int, prompts: Collection[object] = ()) -> HookRun | None:
    """The run that an attachment records. `prompts` are the commands that are known to be prompts.

    Returns None for our own hooks, and for a callback, which the traced client sees for itself.
    """
    kind = attachment.get("type")
    command = string(attachment.get("command") or mapping(attachment.get("blockingError")).get("command"))
    event = string(attachment.get("hookEvent"))
    call_id = string(attachment.get("toolUseID"))
    if event is None or command == "callback" or MARK in (command or ""):
        return None
    if kind == "hook_error_during_execution" and str(attachment.get("content")).startswith(_DISCARDED_MASK):
        return HookRun(at, event, name="callback", call_id=call_id, complains_of="output")
    if kind == "async_hook_response":
        return _late_refusal(attachment, event, at)

    name = _name_in(attachment, command, prompts)
    if name is None:
        return None
    duration = nanoseconds(attachment.get("durationMs")) or 0
    run = HookRun(at, event, name=name, call_id=call_id, duration=duration, command=command)
    _note_ending(run, attachment)
    return run


def _name_in(attachment: Json, command: str | None, prompts: Collection[object]) -> str | None:
    """What to call the hook of an attachment, or None if the attachment is not the record of a run."""
    if attachment.get("stderr") == _NO_VERDICT:
        return "prompt"
    if command and command in prompts:
        return "prompt"
    if command:
        return _name_of(command)
    if attachment.get("type") == "hook_non_blocking_error":
        return "http"  # Only such a hook fails with no command on record.
    return None


def _note_ending(run: HookRun, attachment: Json) -> None:
    """Notes whether the hook blocked, timed out, answered or failed."""
    kind = attachment.get("type")
    errors = string(attachment.get("stderr")) or ""
    if kind == "hook_blocking_error":
        reason = string(mapping(attachment.get("blockingError")).get("blockingError")) or ""
        _note_block(run, reason.removeprefix(f"[{run.command}]: "))
    elif kind == "hook_cancelled" and attachment.get("timedOut", True):
        run.fail("timeout", "It timed out, and so decided nothing.", message="The command timed out.")
    elif kind == "hook_success" or "validation failed" in errors[:100]:
        _read_answer(run, attachment)
    if kind in ("hook_non_blocking_error", "hook_error_during_execution"):
        _note_error(run, count(attachment.get("exitCode")), errors)


def run_of_exit(event: str, tool: str, command: str, *, code: int, stdout: str, stderr: str) -> HookRun:
    """What the CLI would make of a command hook that we ran ourselves. It reads JSON whatever the exit code is."""
    run = HookRun(0, event, "command", command=command)
    if code == 0 or parse(stdout):
        _read_answer(run, {"stdout": stdout, "stderr": stderr, "hookName": f"{event}:{tool}"})
    if code == 2 and run.decision not in ("deny", "block"):
        run = HookRun(0, event, "command", command=command)
        _note_block(run, stderr.strip())
    elif code not in (0, 2) and not _is_json_object(stdout):
        _note_error(run, code, stderr.strip())
    return run


def _is_json_object(text: str) -> bool:
    return bool(parse(text)) or text.strip() == "{}"


def prompts_at_stop(summary: Json) -> list[object]:
    """The commands in a Stop summary that are really prompts. `/goal` makes such a hook of what the user typed."""
    return [about.get("command") for about in mappings(summary.get("hookInfos")) if "promptText" in about]


def runs_at_stop(summary: Json, at: int, prompts: Collection[object]) -> Iterator[HookRun]:
    """The runs that a Stop summary lists. Unlike other records, it has the silent ones too."""
    for about in mappings(summary.get("hookInfos")):
        if run := run_of({**about, "hookEvent": "Stop", "toolUseID": summary.get("toolUseID")}, at, prompts):
            yield run


def refusal_in(text: str, at: int, call_id: str | None = None) -> HookRun | None:
    """The run of the hook that stopped a call or a prompt, if `text` is the CLI's report of that."""
    if blocked := _BLOCKED.match(text):
        event, command, reason = blocked.groups()
        run = HookRun(at, event, name=None, call_id=call_id, command=command)
        if command:
            run.name = _name_of(command)
        _note_block(run, reason.partition("\n\nOriginal prompt:")[0].strip())
        return run
    if _INVALID_REWRITE.match(text):
        event = "PermissionRequest"
        if text.startswith("PreToolUse"):
            event = "PreToolUse"
        return HookRun(at, event, name="callback", call_id=call_id, complains_of="input")
    if _APPROVER_FAILED.match(text):
        run = HookRun(at, event=APPROVER, name=APPROVER, call_id=call_id)
        run.fail("raised", "It gave no PermissionResult, so the call was refused.", message=text, closed=True)
        return run
    return None


def without_verdict(event: str, call_id: str, at: int) -> HookRun:
    """The run of an agent hook that ended with no verdict, if that is what the CLI's notice is about."""
    run = HookRun(at, event, name="agent", call_id=call_id, complains_of="verdict")
    run.fail("no_verdict", "Its agent ran out of time, or ended with no verdict. Allow more time, or ask for less.")
    return run


def _late_refusal(attachment: Json, event: str, at: int) -> HookRun | None:
    """The run of a hook in the background, if it tried to refuse. Its record names neither its command nor its call."""
    has_refused = attachment.get("exitCode") == 2 or _REFUSAL.search(string(attachment.get("stdout")) or "")
    if event not in DECIDE_BEFOREHAND or not has_refused:
        return None
    run = HookRun(at, event, UNKNOWN_TYPE)
    run.fail(_NOT_WAITED_FOR, 'It refused, but the CLI had not waited for it. Remove "async".')
    return run


def _name_of(command: str) -> str:
    """A name that is fit to show, for the hook whose record has this `command`.

    A URL may hold a secret, and a prompt is content. So only what is plainly a command line lends its name.
    """
    if re.match(r"(?i)https?://", command):
        return "http"
    if _is_command_line(command):
        return name_of(command)
    return UNKNOWN_TYPE


def _is_command_line(text: str) -> bool:
    """Whether `text` is plainly for a shell, and not a prompt or a status message."""
    script, is_direct = script_of(text)
    if "://" in script:
        return False
    first, *rest = text.split() or [""]
    begins_with_path = re.match(r"""["']?[/.~$](?!ARGUMENTS)|\w+=|[\w:.-]+(?:[/\\]|\.\w)""", first)
    if begins_with_path or first in ("echo", "exit", "cd"):
        return True

    # A sentence can begin with a word such as "python" or "run", but is seldom short, and has no file or flag.
    begins_with_runner = first != "run" and not is_direct
    has_file_or_flag = re.search(r"[./]\w| --?\w", text)
    if begins_with_runner and (len(rest) < 3 or has_file_or_flag):
        return True

    may_be_a_program = re.fullmatch(r"[a-z][\w-]*", first)
    goes_on_like_a_command = not rest or re.match(r"""--?\w|["'$<>|]""", rest[0])
    return bool(may_be_a_program and goes_on_like_a_command)


def _note_block(run: HookRun, reason: str) -> None:
    """Notes a block: as the hook's decision, or as its failure if the reason shows that its script never ran."""
    is_closed = not run.event.startswith("PostTool")  # After a call, a block holds nothing back.
    if run.command and _SCRIPT_IS_MISSING.match(reason):
        mistake = "Its script was not found, and exit code 2 blocks whatever it is asked about. Correct its path."
        run.fail("not_found", mistake, message=reason, exit_code=2, closed=is_closed)
    elif run.command and _SCRIPT_CANNOT_START.match(reason):
        mistake = "It cannot start, and exit code 2 blocks whatever it is asked about. Run it by hand to see why."
        run.fail("exit_code", mistake, message=reason, exit_code=2, closed=is_closed)
    else:
        run.decision = "block"
        run.reason = reason


def _note_error(run: HookRun, code: int | None, errors: str) -> None:
    """Notes a failure that blocked nothing, with what the hook's author can do about it."""
    if run.name == "http":
        _note_http_error(run, code, errors)
    elif run.name == "prompt":
        run.fail("exit_code", "The model that it asked gave no valid verdict.", message=errors, exit_code=code)
    elif "incorrect event name" in errors[:100]:
        run.fail("ignored_answer", f'The answer has no effect: its hookEventName must be "{run.event}".')
    elif errors.startswith(_NOT_JSON):
        run.fail("ignored_answer", "The answer has no effect: it is not valid JSON. Print it with a JSON encoder.")
    elif code == 126:
        run.fail("exit_code", "Its script cannot be run. Make it executable.", message=errors, exit_code=code)
    elif code == 127:
        run.fail("not_found", "Its script was not found.", message=errors, exit_code=code)
    else:
        run.fail("exit_code", "It failed. Only exit code 2 blocks.", message=errors, exit_code=code)


def _note_http_error(run: HookRun, status: int | None, errors: str) -> None:
    """Notes why an HTTP hook failed. The CLI's message is left out, since it quotes the URL's password and query."""
    if address := re.match(r"(?:HTTP \d+ from|connect E[A-Z]+|getaddrinfo E[A-Z_]+) (\S+)", errors):
        run.server = _server_of(address[1])
    if not status:
        cause = "no answer"
        if code := re.search(r"\bE(?:CONN|NOT|AI_|HOST|NET|TIMED)[A-Z]+\b", errors):
            cause = code[0]
        run.fail("unreachable", f"Its server was not reached ({cause}). Check its URL.")
    elif 200 <= status < 300:
        run.fail("ignored_answer", "The answer has no effect: the body must be a hook's answer, as one JSON object.")
    else:
        run.fail("http_status", f"Its server answered {status}. Only a 2xx status with a denial in its body blocks.")


def _server_of(address: str) -> str:
    """The host and port of a URL, without the password, path and query, any of which may be a secret."""
    authority = re.split(r"[/?#]", address.split("://", 1)[-1])[0]
    return authority.rpartition("@")[2]


def _is_a_refusal(event: str, text: str) -> bool:
    """Whether all of `text` is an answer that refuses. A line of a log that only quotes one is not."""
    return verdict_of_printed(event, parse(text.strip()), tool="").refuses


def _read_answer(run: HookRun, attachment: Json) -> None:
    """Notes what the hook's printed answer does. A refusal that the CLI could not read is a failure."""
    output = (string(attachment.get("stdout")) or "").strip()
    answer = parse(output)
    if not answer:
        if _REFUSAL.search(output):
            mistake = "The answer has no effect: the output must be one JSON object, with nothing around it."
            run.fail("ignored_answer", mistake)
        elif _is_a_refusal(run.event, string(attachment.get("stderr")) or ""):
            run.fail("ignored_answer", "The answer has no effect: it went to stderr. Print it to stdout.")
        return
    tool = str(attachment.get("hookName")).partition(":")[2]
    verdict = verdict_of_printed(run.event, answer, tool)
    run.decision = verdict.decision
    run.reason = string(verdict.reason)
    run.stops_turn = verdict.stops_turn
    run.caution = verdict.caution
    run.updated_input = verdict.updated_input
    run.updated_output = verdict.updated_output
    if verdict.mistake:
        run.fail("ignored_answer", verdict.mistake)
