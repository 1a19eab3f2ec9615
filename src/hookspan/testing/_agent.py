"""What the `traced_agent` fixture gives a test."""

from __future__ import annotations

import asyncio
import io
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from copy import copy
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

_QUIET_SECONDS = 0.5  # How long to wait for one more turn after the last subagent has ended.
_CHOOSES_THE_API = ("ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH", "CLAUDE_CODE_USE_")


class TracedAgent:
    """Runs the real binary in a sandbox, and tells a test what it did. Each run goes on with the same session.

    Attributes:
        workspace: The agent's working folder. Put the files that it needs there before a run.
        runs: The result of each run so far.
    """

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
        key = ""
        if cassette:
            key = cassette.upstream.key
            folders |= {"project": cassette.project, "python": Path(sys.prefix), "own-home": Path.home()}
        self._labels = Labels(folders, key)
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
            prompt: One prompt, or several to send one after another.
            script: The model's replies to the first prompt, or a whole script. With none, the cassette answers.
            run_tools: With False the guards run and no tool does. A call that they let through is `allowed`.
            **options: Those of `ClaudeAgentOptions`, on top of `options=` if that is given. Also `policy`.

        Returns:
            The answer, the tool calls, the hooks' runs, the cost and the spans.

        Raises:
            TypeError: A prompt is empty, there is neither a script nor a cassette, or the test is async.
            AssertionError: The cassette is missing, could not be recorded, or does not fit this run.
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
        if isinstance(prompt, str):
            prompts = [prompt]
        else:
            prompts = list(prompt)
        if not (prompts and all(isinstance(each, str) and each.strip() for each in prompts)):
            raise TypeError(f"prompt must be some text, or a list of texts, not {prompt!r}.")
        if script is not None and not isinstance(script, Mapping):
            steps: Any = script
            if not isinstance(steps, (list, tuple)):
                steps = [steps]
            script = {prompts[0].strip(): steps}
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

        relay = None
        url = self._model.url
        if script is None:
            relay = self._relay()
            url = relay.server.url
        else:
            for marker, steps in script.items():
                self._model.script[marker] = [self._filled(step) for step in steps]
        if self._cassette:
            self._cassette.learn_secrets(own)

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
        self._remember_session(run)
        if relay:
            self._finish_take(relay, run, overheard, client.setup(self._labels))
        else:  # A cassette pins its guards' failures, and a script does not.
            self._failed_open += failed_open_in(run)

    def unexpected_failures(self) -> list[str]:
        """Describes each guard that failed open in a scripted run, unless the test has looked at that by now."""
        return list(dict.fromkeys(failure.description for failure in self._failed_open if not failure.is_expected))

    def waterfall(self) -> str:
        """The traces of all runs so far, drawn as text."""
        text = io.StringIO()
        spans = [stored(span) for span in self._exporter.get_finished_spans()]
        if spans:
            draw(Console(file=text, width=120, markup=False, highlight=False, emoji=False), Tree.of(spans))
        return text.getvalue()

    def _options(self, given: dict[str, Any]) -> ClaudeAgentOptions:
        """The options for a run in the sandbox. An app's own API is never used, nor its folder unless the test names a
        `cwd`.
        """
        base = given.pop("options", None) or ClaudeAgentOptions()
        if not isinstance(base, ClaudeAgentOptions):
            raise TypeError(f"options must be a ClaudeAgentOptions, not {type(base).__name__}.")
        resume = self._session_id
        if given.get("continue_conversation"):
            resume = None
        options = replace(base, **{"cwd": self.workspace, "resume": resume, **given})
        env = {name: value for name, value in options.env.items() if not name.startswith(_CHOOSES_THE_API)}
        return replace(options, env=env | self._box.env, permission_mode=options.permission_mode or "default")

    def _remember_session(self, run: Run) -> None:
        """Has the next run resume this one's session, if the CLI has saved a transcript to resume."""
        turns = _turns_of(run)
        if not turns:
            return
        session_id = turns[-1].get(names.CONVERSATION_ID)
        if any(self._box.home.glob(f".claude/projects/*/{session_id}.jsonl")):
            self._session_id = str(session_id)

    def _filled(self, step: Any) -> Any:
        """A step of a script, with this run's folders in place of labels such as `<workspace>` in its calls."""
        if isinstance(step, ToolCall):
            return replace(step, input=self._labels.fill(step.input))
        if isinstance(step, Reply):
            reply = copy(step)
            reply.blocks = tuple(self._filled(block) for block in step.blocks)
            return reply
        return step

    def _relay(self) -> Relay:
        """Starts the server that answers the next run from the cassette."""
        __tracebackhide__ = True
        cassette = self._cassette
        if cassette is None:
            raise TypeError(
                "The model needs a script or a cassette: pass script=[...], or mark the test @pytest.mark.vcr."
            )
        from ._relay import Relay

        upstream = None
        if cassette.calls_api:
            upstream = cassette.upstream
        return Relay(cassette.next_take(), self._labels, upstream)

    def _finish_take(self, relay: Relay, run: Run, overheard: Overheard, setup: Setup) -> None:
        """Hands the run to the cassette, which saves it or holds it against the recorded one."""
        __tracebackhide__ = True
        from ._cassette import Take

        assert self._cassette is not None
        for why in relay.unfetched.values():
            if self._cassette.is_disabled:
                raise AssertionError(
                    f"With --disable-recording the replies come from {self._cassette.upstream.url}, but {why}."
                )
            raise AssertionError(f"Nothing was recorded from {self._cassette.upstream.url}: {why}.")

        user_turns = [turn for turn in _turns_of(run) if turn[names.TURN_ORIGIN] == "user"]
        prompts = [str(turn.get(names.INPUT_VALUE, "")) for turn in user_turns]
        pinned = {event: sorted(fields) for event, fields in sorted(overheard.fields.items())}
        # Subagents race, and a cassette should come out the same each time.
        replies = sorted(relay.played, key=lambda reply: (reply["when"]["prompt"], reply["when"]["replies_before"]))
        take = Take(
            prompts=self._labels.hide(prompts),
            setup=setup,
            hook_fields=pinned,
            decisions=_decisions_in(run, overheard),
            replies=replies,
        )
        self._cassette.finish(take, relay.stale(), relay.whole_prompts)


def _turns_of(run: Run) -> list[Mapping[str, Any]]:
    """The attributes of each turn's span."""
    return [span.attributes for span in run.spans if span.attributes and names.TURN_ORIGIN in span.attributes]


def _decisions_in(run: Run, overheard: Overheard) -> list[str]:
    """A sentence for each thing that a guard did. Cassettes store and compare these, so their wording is fixed."""
    calls = {call.id: f"{call.name} {call.id}" for call in run.calls}
    decisions = set()
    for hook in run.hooks:
        # The CLI cancels a PermissionRequest hook as soon as something else has answered.
        has_really_failed = hook.failed and hook.event != "PermissionRequest"
        if not (hook.decision or has_really_failed):
            continue
        subject = calls.get(hook.call_id or "", "the turn")
        if hook.failed:
            decisions.add(f"the {hook.event} hook {hook.name} fails on {subject}")
        else:
            decisions.add(f"the {hook.event} hook {hook.name} answers {hook.decision} to {subject}")
    for name, call_id in overheard.rewrites:
        decisions.add(f"the PreToolUse hook {name} rewrites {calls.get(call_id, 'a call')}")
    return sorted(decisions)


async def _until_at_rest(client: ClaudeSDKClient) -> None:
    """Reads messages until the turn, its subagents and the turns that those lead to have all ended.

    Subagents run in the background by default, and the CLI begins another turn when one ends.
    """
    running: set[object] = set()
    has_launched = False
    is_in_turn = True
    while is_in_turn or has_launched:
        message = None
        timeout: float | None = _QUIET_SECONDS
        if is_in_turn or running:
            timeout = None
        with anyio.move_on_after(timeout):
            message = await anext(client.receive_messages(), None)
        if message is None:
            return
        if isinstance(message, ResultMessage):
            is_in_turn = False
        elif isinstance(message, SystemMessage):
            is_subagent = message.data.get("task_type") in ("local_agent", "local_workflow")
            if message.subtype == "init":
                is_in_turn = True
            elif message.subtype == "task_started" and is_subagent:
                running.add(message.data.get("task_id"))
                has_launched = True
            elif message.subtype == "task_notification":
                running.discard(message.data.get("task_id"))
