"""What the scenario tests share: the real binary on a scripted model, and ways to read the spans."""

import json
import os
import subprocess
import sys
import textwrap
from importlib.metadata import version

import anyio
import pytest
from claude_agent_sdk import HookMatcher, ResultMessage
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from typer.testing import CliRunner

import hookspan
from hookspan.cli import _COMMANDS, app_with
from hookspan.testing import ToolCall

SDK = version("claude-agent-sdk")
OLD = SDK.startswith("0.1.")
BEFORE_0_2_205 = tuple(map(int, SDK.split(".")[:3])) < (0, 2, 205)
TOOLS = ["Bash", "Read", "Write", "Edit", "Agent"]


def run_python(code, *arguments, **env):
    """For what is global to a process, such as providers and exit handlers."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120)


def cli(*arguments):
    """Runs `hookspan` in this process. Like the real program, it builds only the command that is named."""
    words = [str(argument) for argument in arguments]
    named = [word for word in words[:1] if word in _COMMANDS]
    return CliRunner().invoke(app_with(named or _COMMANDS), words)


def since_0_2(reason):
    return pytest.mark.skipif(OLD, reason=f"0.1.x {reason}")


def since_0_2_205(reason):
    return pytest.mark.skipif(BEFORE_0_2_205, reason=f"an older CLI {reason}")


def bash(command, id=None, **more):
    return ToolCall("Bash", {"command": command, **more}, id=id)


def agent(prompt, id=None, background=False, kind="general-purpose"):
    fields = {"description": "help", "prompt": prompt, "subagent_type": kind, "run_in_background": background}
    return ToolCall("Agent", fields, id=id)


def hooks(**by_event):
    return {
        event: [
            given
            if isinstance(given, HookMatcher)
            else HookMatcher(hooks=given if isinstance(given, list) else [given])
        ]
        for event, given in by_event.items()
    }


def verdict(decision, reason="", **more):
    fields = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": fields | more}


async def audit(payload, call_id, context):
    return {}


async def streamed(*texts, **fields):
    for text in texts:
        yield {"type": "user", "message": {"role": "user", "content": text}, **fields}


async def answer(client):
    with anyio.fail_after(60):
        return [message async for message in client.receive_response()][-1]


async def ask(client, prompt="go!"):
    await client.query(prompt)
    return await answer(client)


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


async def results(client, how_many):
    found = []
    with anyio.fail_after(60):
        async for message in client.receive_messages():
            if isinstance(message, ResultMessage):
                found.append(message)
                if len(found) == how_many:
                    return found
    raise AssertionError(f"The stream ended after {len(found)} results.")


def failed(span):
    return span.status.status_code is StatusCode.ERROR


def seconds(span):
    return (span.end_time - span.start_time) / 1e9


def loaded(span, attribute):
    return json.loads(span.attributes[attribute])


class Traces:
    def __init__(self, **provider_options):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **provider_options)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.app = self.provider.get_tracer("app")

    @property
    def spans(self):
        return sorted(self.exporter.get_finished_spans(), key=lambda span: (span.start_time, span.end_time))

    def all(self, prefix):
        return [span for span in self.spans if f"{span.name} ".startswith(f"{prefix} ")]

    def one(self, prefix):
        (span,) = self.all(prefix)
        return span

    @property
    def turns(self):
        return [span for span in self.spans if "hookspan.turn.origin" in span.attributes]

    def call(self, call_id):
        (span,) = [span for span in self.spans if span.attributes.get("gen_ai.tool.call.id") == call_id]
        return span

    def parent(self, span):
        return next((s for s in self.spans if span.parent and s.context.span_id == span.parent.span_id), None)

    def children(self, span):
        return [s for s in self.spans if s.parent and s.parent.span_id == span.context.span_id]

    def tree(self, spans=None, depth=0):
        """One line for each span, in order of start. The model's name is left out, since it varies by version."""
        lines = []
        for span in [s for s in self.spans if self.parent(s) is None] if spans is None else spans:
            name = "chat" if span.name.startswith("chat ") else span.name
            lines.append("  " * depth + name + (f" !{span.attributes['error.type']}" if failed(span) else ""))
            lines += self.tree(self.children(span), depth + 1)
        return lines


def tree(text):
    lines = text.strip("\n").rstrip().splitlines()
    margin = len(lines[0]) - len(lines[0].lstrip())
    return [line[margin:] for line in lines]


class Stage(Traces):
    def __init__(self, model, box):
        super().__init__()
        self.model, self.box, self.workspace = model, box, box.workspace

    def options(self, **options):
        return self.box.options(**{"allowed_tools": TOOLS} | options)

    def client(self, keywords=None, **options):
        return hookspan.TracedClient(self.options(**options), **{"tracer_provider": self.provider} | (keywords or {}))

    async def play(self, *steps, keywords=None, **options):
        """One turn in which the model takes `steps`."""
        self.model.script["go!"] = steps
        async with self.client(keywords, **options) as client:
            return await ask(client)

    def transcripts(self):
        return "".join(file.read_text() for file in self.box.home.glob(".claude/projects/**/*.jsonl"))

    def assert_chats_match_what_was_served(self):
        names = "input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens"
        traced = [
            (chat.attributes["gen_ai.response.id"], *(chat.attributes.get(f"gen_ai.usage.{name}") for name in names))
            for chat in self.all("chat")
        ]
        expected = [(served.id, *counts(served)) for served in self.model.served]
        uncounted = {id for id, _, output, *_ in traced if output is None} & self.left_provisional()
        assert sorted(traced) == sorted(
            (id, input, None if id in uncounted else output, *cache) for id, input, output, *cache in expected
        )

    def left_provisional(self):
        """The responses whose final count the CLI never wrote down. Newer CLIs always do."""
        if not BEFORE_0_2_205:
            return set()
        files = self.workspace.parent.rglob("subagents/*.jsonl")
        lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        messages = [line["message"] for line in lines if line["type"] == "assistant"]
        lost = {m["id"] for m in messages} - {m["id"] for m in messages if m["stop_reason"]}
        written = self.transcripts()
        if OLD and written:  # Closed just after a turn, it may exit before it has written the last response.
            lost |= {last.id for last in self.model.served[-1:] if last.id not in written}
        return lost

    def assert_turns_add_up_to_what_was_served(self):
        for index, name in enumerate(["input_tokens", "output_tokens"]):
            billed = sum(turn.attributes[f"gen_ai.usage.{name}"] for turn in self.turns)
            assert billed == sum(counts(served)[index] for served in self.model.served)


def counts(served):
    read, written = served.usage["cache_read_input_tokens"], served.usage["cache_creation_input_tokens"]
    return served.usage["input_tokens"] + read + written, served.usage["output_tokens"], read, written
