"""What the `traced_agent` fixture gives a test."""

from __future__ import annotations

import asyncio
import io
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher, ResultMessage, SystemMessage
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from rich.console import Console

from .. import _names as names
from ..export.local import stored
from ..privacy import Policy
from ..views.describe import Tree
from ..views.waterfall import draw
from ._dry_run import DryRun, run_tools_is_off
from ._failed_open import FailedOpen, failed_open_in
from ._labels import Labels
from ._model import ScriptedModel
from ._overheard import Overheard
from ._result import Run, run_of
from ._sandbox import Sandbox
from ._script import Reply, Script, Step, ToolCall
from ._setup import Setup, SetupClient

if TYPE_CHECKING:
    from ._cassette import Cassette
    from ._relay import Relay

_QUIET_SECONDS = 0.5
_CHOOSES_THE_API = ("ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH", "CLAUDE_CODE_USE_")


class TracedAgent:
    """Runs the real binary in a sandbox. Put files in `workspace` first. Each run goes on with the same session."""

    def __init__(self, cassette: Cassette | None = None) -> None:
        self.runs: list[Run] = []
        self._cassette = cassette
        self._failed_open: list[FailedOpen] = []
        self._exporter = InMemorySpanExporter()
        self._provider = TracerProvider(ALWAYS_ON, shutdown_on_exit=False)
        self._provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._session_id: str | None = None
        self._closing = ExitStack()

    def __enter__(self) -> TracedAgent:
        cassette = self._cassette
        if cassette and cassette.calls_api:
            cassette.upstream.open()
            self._closing.callback(cassette.upstream.close)
        self._model = self._closing.enter_context(ScriptedModel())
        self._box = box = self._closing.enter_context(Sandbox(self._model))
        self.workspace = box.workspace
        folders = {"workspace": box.workspace, "home": box.home, "sandbox": box.root}
        if cassette:
            folders |= {"project": cassette.project, "python": Path(sys.prefix), "own-home": Path.home()}
        self._labels = Labels(folders, cassette.upstream.key if cassette else "")
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.close()

    def run(
        self,
        prompt: str | Sequence[str],
        script: Script | Sequence[Step] | None = None,
        run_tools: bool = True,
        **options: Any,
    ) -> Run:
        """Sends `prompt`, or each of several, and waits for the answer and for any subagent.

        Args:
            script: The model's replies to the first prompt, or a whole script. With none, the cassette answers.
            run_tools: With False the guards run and no tool does. A call that they let through is `allowed`.
            options: Those of `ClaudeAgentOptions`, on top of `options=` if that is given. Also `policy`.
        """
        __tracebackhide__ = True
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            raise TypeError("In an async test, use `await traced_agent.arun(...)`.")
        return anyio.run(lambda: self.arun(prompt, script, run_tools, **options))

    async def arun(
        self,
        prompt: str | Sequence[str],
        script: Script | Sequence[Step] | None = None,
        run_tools: bool = True,
        **options: Any,
    ) -> Run:
        """`run`, for an async test."""
        __tracebackhide__ = True
        prompts = [prompt] if isinstance(prompt, str) else list(prompt)
        if not (prompts and all(isinstance(each, str) and each.strip() for each in prompts)):
            raise TypeError(f"prompt must be some text, or a list of texts, not {prompt!r}.")
        if script is not None and not isinstance(script, Mapping):
            script = {prompts[0].strip(): script if isinstance(script, (list, tuple)) else [script]}
        async with self.client(script, run_tools, **options) as client:
            for each in prompts:
                await client.query(each)
                await _until_at_rest(client)
        return self.runs[-1]

    @asynccontextmanager
    async def client(
        self, script: Script | None = None, run_tools: bool = True, **options: Any
    ) -> AsyncIterator[ClaudeSDKClient]:
        """A connected client, for a test that interrupts it or the like. Its result is then `runs[-1]`."""
        __tracebackhide__ = True
        policy = options.pop("policy", None) or Policy(content=True)
        own = self._options(options)
        overheard = Overheard()
        hooks = overheard.listening_to(own.hooks or {})
        if not run_tools:
            hooks["PreToolUse"] = [*hooks.get("PreToolUse", ()), HookMatcher(hooks=[run_tools_is_off])]
        relay = self._relay() if script is None else None
        if self._cassette:
            self._cassette.learn_secrets(own)
        self._model.script |= {marker: list(map(self._filled, steps)) for marker, steps in (script or {}).items()}
        url = relay.server.url if relay else self._model.url
        given = replace(own, hooks=hooks, env={**own.env, "ANTHROPIC_BASE_URL": url})
        earlier = len(self._exporter.get_finished_spans())
        try:
            client = SetupClient(
                given, tracer_provider=self._provider, meter_provider=NoOpMeterProvider(), policy=policy
            )
            async with client:
                yield client
        finally:
            if relay:
                relay.server.close()
        run = run_of(self._exporter.get_finished_spans()[earlier:])
        if not run_tools:
            await DryRun(own, run, (relay or self._model).requests, overheard.inputs).conclude()
        self.runs.append(run)
        turns = [each for span in run.spans if names.TURN_ORIGIN in (each := span.attributes or {})]
        if turns and any(self._box.home.glob(f".claude/projects/*/{turns[-1].get(names.CONVERSATION_ID)}.jsonl")):
            self._session_id = str(turns[-1][names.CONVERSATION_ID])
        if relay:
            prompts = [str(turn.get(names.INPUT_VALUE, "")) for turn in turns if turn[names.TURN_ORIGIN] == "user"]
            self._finish_take(relay, run, prompts, overheard, client.setup(self._labels))
        else:  # A cassette pins its guards' failures, and a script does not.
            self._failed_open += failed_open_in(run)

    def unexpected_failures(self) -> list[str]:
        """Describes each guard that failed open in a scripted run, unless the test has looked at that by now."""
        return list(dict.fromkeys(failure.description for failure in self._failed_open if not failure.is_expected))

    def waterfall(self) -> str:
        out = Console(file=(text := io.StringIO()), width=120, markup=False, highlight=False, emoji=False)
        if spans := self._exporter.get_finished_spans():
            draw(out, Tree.of([stored(span) for span in spans]))
        return text.getvalue()

    def _options(self, given: dict[str, Any]) -> ClaudeAgentOptions:
        """An app's own folder and API are never used, unless the test names a `cwd`."""
        base = given.pop("options", None) or ClaudeAgentOptions()
        if not isinstance(base, ClaudeAgentOptions):
            raise TypeError(f"options must be a ClaudeAgentOptions, not {type(base).__name__}.")
        resume = None if given.get("continue_conversation") else self._session_id
        options = replace(base, **{"cwd": self.workspace, "resume": resume, **given})
        env = {name: value for name, value in options.env.items() if not name.startswith(_CHOOSES_THE_API)}
        return replace(options, env=env | self._box.env, permission_mode=options.permission_mode or "default")

    def _filled(self, step: Any) -> Any:
        if isinstance(step, ToolCall):
            return replace(step, input=self._labels.fill(step.input))
        if isinstance(step, Reply):
            return Reply(
                *map(self._filled, step.blocks),
                **{name: value for name, value in vars(step).items() if name != "blocks"},
            )
        return step

    def _relay(self) -> Relay:
        __tracebackhide__ = True
        cassette = self._cassette
        if cassette is None:
            raise TypeError(
                "The model needs a script or a cassette: pass script=[...], or mark the test @pytest.mark.vcr."
            )
        from ._relay import Relay

        return Relay(cassette.next_take(), self._labels, cassette.upstream if cassette.calls_api else None)

    def _finish_take(self, relay: Relay, run: Run, prompts: list[str], overheard: Overheard, setup: Setup) -> None:
        __tracebackhide__ = True
        from ._cassette import Take

        assert self._cassette is not None
        for why in relay.unfetched.values():
            if self._cassette.is_disabled:
                raise AssertionError(
                    f"With --disable-recording the replies come from {self._cassette.upstream.url}, but {why}."
                )
            raise AssertionError(f"Nothing was recorded from {self._cassette.upstream.url}: {why}.")
        tools = {call.id: f" {call.name} {call.id}" for call in run.calls}
        decisions = {
            f"the {hook.event} hook {hook.name} {'fails on' if hook.failed else f'answers {hook.decision} to'}"
            + tools.get(hook.call_id or "", " the turn")
            for hook in run.hooks
            # The CLI cancels a PermissionRequest hook as soon as something else has answered.
            if hook.decision or (hook.failed and hook.event != "PermissionRequest")
        }
        decisions |= {
            f"the PreToolUse hook {name} rewrites{tools.get(id_, ' a call')}" for name, id_ in overheard.rewrites
        }
        pinned = {event: sorted(fields) for event, fields in sorted(overheard.fields.items())}
        # Subagents race, and a cassette should come out the same each time.
        replies = sorted(relay.played, key=lambda reply: (reply["when"]["prompt"], reply["when"]["replies_before"]))
        take = Take(
            prompts=self._labels.hide(prompts),
            setup=setup,
            hook_fields=pinned,
            decisions=sorted(decisions),
            replies=replies,
        )
        self._cassette.finish(take, relay.stale(), relay.whole_prompts)


async def _until_at_rest(client: ClaudeSDKClient) -> None:
    """Subagents run in the background by default, and the CLI begins another turn when one ends."""
    running: set[object] = set()
    has_launched = False
    is_in_turn = True
    while is_in_turn or has_launched:
        message = None
        with anyio.move_on_after(None if is_in_turn or running else _QUIET_SECONDS):
            message = await anext(client.receive_messages(), None)
        if message is None:
            return
        if isinstance(message, ResultMessage):
            is_in_turn = False
        elif isinstance(message, SystemMessage):
            is_in_turn |= message.subtype == "init"
            if message.data.get("task_type") in ("local_agent", "local_workflow") and message.subtype == "task_started":
                running.add(message.data.get("task_id"))
                has_launched = True
            elif message.subtype == "task_notification":
                running.discard(message.data.get("task_id"))
