"""A user's project with guards in it, and the logs that those are tried on."""

import json
import textwrap

from history.logs import prompt, reply, write
from support import cli

KINDS = "newly_denied", "newly_asked", "newly_allowed", "rewritten", "failed"
HOOK_DENIAL = "PreToolUse:Bash hook error: Not that."
# The SDK takes a second to import, and a backtest reads only these fields of its classes.
PRELUDE = """
import asyncio, functools, json, os, sys, time
from types import SimpleNamespace

def answer(decision, reason="No.", **more):
    fields = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": fields | more}

def matcher(pattern, *hooks, timeout=None):
    return SimpleNamespace(matcher=pattern, hooks=hooks, timeout=timeout)

def options(*matchers):
    return SimpleNamespace(hooks={"PreToolUse": matchers})

async def deny(payload, call_id, context):
    return answer("deny", f"No {payload['tool_input']}")

async def agree(payload, call_id, context):
    return {}

async def record(payload, call_id, context):
    with open("payloads.jsonl", "a") as file:
        print(json.dumps(payload), file=file)
    return {}
"""


def past(id, input="ls", tool="Bash", error=None, **about_result):
    """One call and its result."""
    if isinstance(input, str):
        input = {"command": input}
    use = {"type": "tool_use", "id": id, "name": tool, "input": input}
    result = {"type": "tool_result", "tool_use_id": id, "content": error or "", "is_error": error is not None}
    return [reply(1, 1, use, id=f"msg_{id}", stop="tool_use"), prompt(2, [result], **about_result)]


def changes(report):
    """The ids in each list that has any."""
    return {kind: [item["tool_call_id"] for item in report[kind]] for kind in KINDS if report[kind]}


class Project:
    def __init__(self, root):
        self.folder = root / "project"
        self.folder.mkdir()
        self.config = root / "config"
        self.guards("")

    def guards(self, code):
        (self.folder / "guards.py").write_text(PRELUDE + textwrap.dedent(code))

    def script(self, text, name="guard.sh"):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def log(self, *calls, session="s1", **about):
        lines = [prompt(0), *(line for call in calls for line in call), reply(3, 1, id=f"end_{session}")]
        return write(self.config / "projects" / "shop" / f"{session}.jsonl", *(line | about for line in lines))

    def report(self, *arguments):
        done = cli("backtest", *arguments, "--json")
        assert done.exit_code == 0, done.output
        self.warnings = done.stderr
        return json.loads(done.stdout)

    def payloads(self, logs):
        """What a guard gets for each call of these logs, by the call's id."""
        self.report("guards:record", logs)
        payloads = list(map(json.loads, (self.folder / "payloads.jsonl").read_text().splitlines()))
        by_id = {payload["tool_use_id"]: payload for payload in payloads}
        assert len(by_id) == len(payloads)
        return by_id
