"""A trace as a pytest file. All that the agent said stands in literals, and only our own words in comments."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .. import _names as names
from .. import tools
from ..store.spans import StoredSpan

# The marks that the gate leaves where it has taken something out.
_REMOVED = re.compile(
    r"\[redacted\]|<(?:config|tmp|dir|user|project|home)>|more (?:characters|items) cut\]|(?<![\w.])~/|, \d+ bytes\]"
)
_IN_EVERY_SESSION = ("Agent", "Bash", "Edit", "Read", "Write")
_FILE = '''\
"""Made by `hookspan make-test` from the trace {trace_id}. The guards run, and no tool does."""

{imports}


def test_trace_{short_id}(traced_agent):
{notes}    script = {{
{script}    }}
    run = traced_agent.run({prompts}, script=script, run_tools=False, options=OPTIONS)
    assert [(call.name, call.outcome, call.denied_by) for call in run.calls] == [
{outcomes}    ]
'''


def test_file(spans: Sequence[StoredSpan], options: str | None) -> str:
    """The source of a test that puts the trace's calls to the guards again. Raises ValueError if it has no turn.

    `options` is where the test imports its `ClaudeAgentOptions` from, as MODULE:NAME.
    """
    children: dict[str | None, list[StoredSpan]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.start, span.end)):
        children[span.parent_id].append(span)
    turns = [span for span in spans if names.TURN_ORIGIN in span.attributes]
    if not turns:
        raise ValueError(f"The trace {spans[0].trace_id} has no turn.")
    writer = _Writer(children)
    prompts = [writer.add_agent(turn, turn.attributes.get(names.INPUT_VALUE)) for turn in turns]
    prompt_source = ascii(prompts)
    if len(prompts) == 1:
        prompt_source = ascii(prompts[0])
    return _FILE.format(
        trace_id=_word(spans[0].trace_id),
        short_id=_word(spans[0].trace_id[:12]),
        imports=_imports(spans, options),
        notes="".join(f"    # {note}\n" for note in dict.fromkeys(writer.notes)),
        script="".join(
            f"        {prompt!a}: [\n{''.join(steps)}        ],\n" for prompt, steps in writer.script.items()
        ),
        prompts=prompt_source,
        outcomes="".join(writer.outcomes),
    )


class _Writer:
    """Collects the lines of the test: each agent's script, the outcomes to expect, and notes for the reader."""

    def __init__(self, children: dict[str | None, list[StoredSpan]]) -> None:
        self.script: dict[str, list[str]] = {}
        self.outcomes: list[str] = []
        self.notes: list[str] = []
        self._children = children

    def add_agent(self, agent: StoredSpan, prompt: object) -> str:
        """Adds the script of a turn or a subagent. Returns its prompt, which is its marker in the script."""
        marker = str(prompt or "").strip()
        if not marker or _REMOVED.search(marker):
            self.notes.append("The gate removed a prompt, or part of one.")
        # A marker must be unique, and must reach the model as it is.
        if not marker or marker.startswith(("/", "!", "<")) or marker in self.script:
            marker = f"Prompt {len(self.script) + 1}: {marker}".strip()
        steps = self.script[marker] = []
        for call in self._children[agent.span_id]:
            if names.TOOL_CALL_ID in call.attributes and not str(call.attributes[names.TOOL_CALL_ID]).startswith("srv"):
                steps.append(self._step(call))
        steps.append('            "Done.",\n')
        return marker

    def _step(self, call: StoredSpan) -> str:
        """The script's line for a call. It also adds the call's outcome, and its subagent's script."""
        name = str(call.attributes.get(names.TOOL_NAME))
        text = call.attributes.get(names.TOOL_ARGUMENTS)
        arguments = _arguments_in(text)
        self.outcomes.append(_outcome(call, name))
        if name not in _IN_EVERY_SESSION:
            self.notes.append(f"If your options do not give the agent {_word(name)}, its calls end as errors.")
        if tools.is_subagent(name):
            for child in self._children[call.span_id]:
                if child.attributes.get(names.OPERATION) == "invoke_agent":
                    arguments["prompt"] = self.add_agent(child, arguments.get("prompt"))
                    arguments["run_in_background"] = False
        note = ""
        if text is None:
            note = "  # The gate removed this input. Put it back if a guard needs it."
        elif _REMOVED.search(text):
            note = "  # The gate removed part of this input. Put it back if a guard needs it."
        return f"            ToolCall({name!a}, {arguments!a}),{note}\n"


def _arguments_in(text: str | None) -> dict[str, Any]:
    """A call's arguments, with paths in the project moved to the test's workspace."""
    arguments = json.loads(text or "{}")
    if not isinstance(arguments, dict):
        return {}
    for field in "file_path", "notebook_path", "path":
        path = arguments.get(field)
        if isinstance(path, str) and re.match(r"\.(/|\Z)", path):
            arguments[field] = "<workspace>" + path[1:]
    return arguments


def _outcome(call: StoredSpan, name: str) -> str:
    """The line that says what the test expects to become of a call."""
    get = call.attributes.get
    outcome = "allowed"
    denied_by = None
    if get(names.TOOL_OUTCOME) == "denied":
        outcome = "denied"
        denied_by = get(names.TOOL_DENIED_BY)
        if denied_by == "config":
            denied_by = "rule"
    elif get(names.ERROR_TYPE) in ("unknown_tool", "invalid_input"):
        outcome = "error"
    failed = ", ".join(map(_word, get(names.TOOL_FAILED_GUARDS, ())))
    note = ""
    if failed and outcome == "denied":
        note = f"  # The guard {failed} failed here. Once it is mended, expect what it decides."
    elif failed:
        note = f"  # The guard {failed} failed here. Once it is mended, expect its denial."
    return f"        {(name, outcome, denied_by)!a},{note}\n"


def _imports(spans: Sequence[StoredSpan], options: str | None) -> str:
    if options:
        module, name = options.split(":")
        imported = name
        if name != "OPTIONS":
            imported = f"{name} as OPTIONS"
        return f"from hookspan.testing import ToolCall\nfrom {module} import {imported}"
    guards = ", ".join(
        dict.fromkeys(_word(guard) for span in spans if (guard := span.attributes.get(names.HOOK_CALLBACK)))
    )
    return (
        "from claude_agent_sdk import ClaudeAgentOptions\nfrom hookspan.testing import ToolCall\n\n"
        f"# Put your app's options here. The hooks in that trace were: {guards or 'none'}.\n"
        "HOOKS = {}\nOPTIONS = ClaudeAgentOptions(hooks=HOOKS)"
    )


def _word(text: object) -> str:
    """`text` with only such characters as cannot end a comment or a docstring."""
    return re.sub(r"[^A-Za-z0-9_.#-]", "_", str(text))
