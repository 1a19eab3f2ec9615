"""A stand-in for the CLI that plays tool calls at full speed, in the frames and transcript lines of CLI 2.1.358.

A prompt is "<number of calls> <tag>". Each call's output is a different 2 kB of real source code, and ends in the tag.
"""

import argparse
import itertools
import json
import os
import re
import sys
import uuid
from datetime import datetime, timezone
from pathlib import Path

MODEL = "claude-opus-5-6"
SOURCE = Path(argparse.__file__).read_text()
USAGE = {"input_tokens": 120, "cache_creation_input_tokens": 230, "cache_read_input_tokens": 1500, "output_tokens": 60}
COST = (120 * 4 + 230 * 5 + 1500 * 0.2 + 60 * 20) / 1e6  # Of one response, at the list prices.
TURN_USAGE = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")

resumed = re.search(r"--resume[ =](\S+)", " ".join(sys.argv))
session = resumed[1] if resumed else str(uuid.uuid4())
cwd = os.getcwd()
path = Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", re.sub("[^A-Za-z0-9]", "-", cwd), f"{session}.jsonl")
numbers = itertools.count()
callbacks = {}
totals = dict.fromkeys([*TURN_USAGE, "costUSD"], 0)


def now():
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def send(frame):
    sys.stdout.write(json.dumps(frame, separators=(",", ":")) + "\n")
    sys.stdout.flush()


def write(line):
    about = {"timestamp": now(), "cwd": cwd, "sessionId": session, "version": "2.1.358", "userType": "external"}
    transcript.write(json.dumps(line | about, separators=(",", ":")) + "\n")


def message(kind, body, **more):
    id_ = str(uuid.uuid4())
    send(
        {
            "type": kind,
            "message": body,
            "parent_tool_use_id": None,
            "session_id": session,
            "uuid": id_,
            "timestamp": now(),
            **more,
        }
    )
    return id_


def hook(event, call, **fields):
    common = {"session_id": session, "transcript_path": str(path), "cwd": cwd, "prompt_id": prompt_id}
    common |= {"permission_mode": "default", "effort": {"level": "medium"}, "model": MODEL}
    payload = common | {"context_window": {"context_window_size": 1000000}, "hook_event_name": event}
    payload |= {"tool_name": call["name"], "tool_input": call["input"], "tool_use_id": call["id"], **fields}
    for callback in callbacks.get(event, []):
        request = {"subtype": "hook_callback", "callback_id": callback, "input": payload, "tool_use_id": call["id"]}
        send({"type": "control_request", "request_id": str(next(numbers)), "request": request})
        sys.stdin.readline()


def reply(block, stop_reason):
    body = {
        "id": f"msg_01{uuid.uuid4().hex[:22]}",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [block],
    }
    write({"type": "api-request", "id": str(uuid.uuid4()), "querySource": "sdk", "params": {"betas": ["x" * 30] * 9}})
    id_ = message("assistant", body | {"stop_reason": None, "usage": USAGE | {"output_tokens": 1}})
    write({"message": body | {"stop_reason": stop_reason, "usage": USAGE}, "type": "assistant", "uuid": id_})
    transcript.flush()


def call_tool(tag):
    number = next(numbers)
    start = number * 997 % (len(SOURCE) - 2000)
    output = f"{cwd}/src/m{number}.py:\n{SOURCE[start : start + 2000]}\n{tag}"
    command = {"command": f"head -n {number} {cwd}/src/m{number}.py", "description": "Read the module"}
    call = {"type": "tool_use", "id": f"toolu_01{uuid.uuid4().hex[:22]}", "name": "Bash", "input": command}
    reply(call, "tool_use")
    details = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False, "noOutputExpected": False}
    hook("PreToolUse", call)
    hook("PostToolUse", call, tool_response=details, duration_ms=0)
    body = {
        "role": "user",
        "content": [{"tool_use_id": call["id"], "type": "tool_result", "content": output, "is_error": False}],
    }
    meta = [{"id": call["id"], "permission_decision": {"decision": "accept", "source": "hook"}}]
    id_ = message("user", body, tool_use_result=details, tool_result_meta=meta)
    write({"promptId": prompt_id, "type": "user", "message": body, "uuid": id_, "toolUseResult": details})
    write({"type": "api-request-blob", "hash": "0" * 64, "message": body})


def turn(prompt):
    calls, tag = prompt.split()
    write({"promptId": prompt_id, "type": "user", "message": {"role": "user", "content": prompt}})
    send(
        {
            "type": "system",
            "subtype": "init",
            "claude_code_version": "2.1.358",
            "cwd": cwd,
            "session_id": session,
            "model": MODEL,
            "tools": ["Agent", "Bash", "Edit", "Glob", "Grep", "Read", "Write"],
            "permissionMode": "default",
            "written_at": now(),
        }
    )
    for _ in range(int(calls)):
        call_tool(tag)
    reply({"type": "text", "text": "Done."}, "end_turn")
    usage = {name: count * (int(calls) + 1) for name, count in USAGE.items()}
    billed = dict(zip(TURN_USAGE, usage.values(), strict=True)) | {"costUSD": COST * (int(calls) + 1)}
    totals.update({name: totals[name] + amount for name, amount in billed.items()})
    result = {"type": "result", "subtype": "success", "is_error": False, "duration_ms": 1, "duration_api_ms": 1}
    result |= {"num_turns": int(calls) + 1, "result": "Done.", "session_id": session, "uuid": str(uuid.uuid4())}
    result |= {"usage": usage, "total_cost_usd": totals["costUSD"], "modelUsage": {MODEL: totals}}
    send(result | {"model_usage_since_last_result": {MODEL: billed}, "written_at": now()})


path.parent.mkdir(parents=True, exist_ok=True)
with open(path, "a") as transcript:
    for frame in map(json.loads, iter(sys.stdin.readline, "")):
        if frame["type"] == "user":
            prompt_id = str(uuid.uuid4())
            turn(frame["message"]["content"])
        elif frame["type"] == "control_request":
            for event, matchers in (frame["request"].get("hooks") or {}).items():
                callbacks[event] = [id_ for matcher in matchers for id_ in matcher["hookCallbackIds"]]
            send(
                {
                    "type": "control_response",
                    "response": {"subtype": "success", "request_id": frame["request_id"], "response": {}},
                }
            )
