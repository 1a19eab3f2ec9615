"""`hookspan demo`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from .. import _names as names
from ..findings import findings_of
from ..privacy.policy import policy_from_environment
from ..privacy.switches import captures_content
from ..views.describe import Tree
from ..views.text import plain
from ..views.waterfall import draw
from .findings import print_findings
from .output import console, explained, fail

if TYPE_CHECKING:
    from claude_agent_sdk import HookJSONOutput

_PROMPT = "Check the build, tidy up, and leave a note."
_REVIEW = "Review the note."
_BUILD = 'echo "no Makefile in $PWD" >&2; exit 7'
_CACHE_HIT = {"cache_read_input_tokens": 20_000}
_CACHE_MISS = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 20_500}
_FORBIDDEN = {"rm -rf": "Deleting trees is not allowed.", "--force": "Force pushes are not allowed."}


def demo() -> None:
    """Trace the real Claude Code binary on a scripted model. It needs no key and no network."""
    import anyio
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from ..export.local import stored
    from ..export.providers import configure

    with explained():
        policy = policy_from_environment()
        # Settled now, because the sandbox hides the `OTEL_*` variables.
        policy = policy_from_environment(content=captures_content(policy.content))
        telemetry = configure(service_name="hookspan-demo", policy=policy)
    memory = InMemorySpanExporter()
    if isinstance(telemetry.tracer_provider, TracerProvider):
        telemetry.tracer_provider.add_span_processor(SimpleSpanProcessor(memory))
    received = anyio.run(_run)
    spans = [stored(span) for span in memory.get_finished_spans()]
    if not spans:
        fail("The agent ran, but nothing was recorded. Is OTEL_SDK_DISABLED set, or a sampler that drops traces?")
    out = console()
    out.print(f"Trace {spans[0].trace_id}", style="bold")
    draw(out, Tree.of(spans))
    out.print("\nFindings", style="bold")
    is_estimate = any(span.attributes.get(names.COST_ESTIMATED) for span in spans)
    print_findings(findings_of(spans), is_estimate=is_estimate)
    hook = next((span for span in spans if span.attributes.get(names.HOOK_EVENT) == "PostToolUseFailure"), None)
    if hook is None:
        fail("The demo's failing command did not run. Claude Code needs bash for it.")
    kept = json.loads(hook.attributes[names.INPUT_VALUE])
    out.print("\nInput of the PostToolUseFailure span", style="bold")
    out.print_json(data=kept)
    out.print(f"\nDropped fields: {plain(', '.join(sorted(received.keys() - kept)))}", style="bold")
    telemetry.shutdown()


async def _run() -> dict[str, Any]:
    """Returns what the PostToolUseFailure hook received."""
    from claude_agent_sdk import HookMatcher

    from ..sdk.client import TracedClient
    from ..testing import Reply, Sandbox, ScriptedModel, ToolCall

    received: dict[str, Any] = {}

    async def guard(payload: Any, call_id: str | None, context: object) -> HookJSONOutput:
        for words, reason in _FORBIDDEN.items():
            if words in payload["tool_input"]["command"]:
                return {
                    "hookSpecificOutput": {
                        "hookEventName": "PreToolUse",
                        "permissionDecision": "deny",
                        "permissionDecisionReason": reason,
                    }
                }
        return {}

    async def no_secrets(payload: Any, call_id: str | None, context: object) -> Any:
        # The slip that the demo is to catch: this belongs inside `hookSpecificOutput`.
        if ".env" in payload["tool_input"]["command"]:
            return {"permissionDecision": "deny"}
        return {}

    async def audit(payload: Any, call_id: str | None, context: object) -> HookJSONOutput:
        received.update(payload)
        return {}

    def bash(command: str) -> ToolCall:
        return ToolCall("Bash", {"command": command})

    def cached(*blocks: ToolCall | str) -> Reply:
        return Reply(*blocks, delay=0.1, usage=_CACHE_HIT)

    with ScriptedModel() as model, Sandbox(model) as box:
        note = str(box.workspace / "NOTES.md")
        review = {
            "description": "Review",
            "prompt": _REVIEW,
            "subagent_type": "general-purpose",
            "run_in_background": False,
        }
        model.script[_PROMPT] = [
            cached("First the build.", bash(_BUILD)),
            cached("Once more.", bash(_BUILD)),
            cached("And again.", bash(_BUILD)),
            cached(bash("rm -rf ./build"), bash("git push --force")),
            cached(bash("touch .env")),
            cached(ToolCall("Write", {"file_path": note, "content": "The build has no Makefile.\n"})),
            cached(ToolCall("Agent", review)),
            Reply("The build is broken; see NOTES.md.", delay=0.1, usage=_CACHE_MISS),
        ]
        model.script[_REVIEW] = [
            Reply(ToolCall("Read", {"file_path": note}), delay=0.1),
            Reply("It is right.", delay=0.1),
        ]
        hooks = {
            "PreToolUse": [HookMatcher("Bash", [guard, no_secrets])],
            "PostToolUseFailure": [HookMatcher(hooks=[audit])],
        }
        options = box.options(allowed_tools=["Bash", "Write", "Read", "Agent"], hooks=hooks)
        async with TracedClient(options, agent_name="demo") as client:
            await client.query(_PROMPT)
            async for _ in client.receive_response():
                pass
    return received
