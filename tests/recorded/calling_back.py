"""Plays a recording to callbacks that it was not recorded with, on the real clock and with no waits.

The CLI gives a callback the payload that it gives a command hook, and a recording has all of those. The frames stay as
recorded whatever a callback answers, so this shows what hookspan makes of a callback, and not what the CLI does next.
"""

import json
import math
import os
import re
from unittest import mock

import anyio
from claude_agent_sdk import ClaudeAgentOptions, Transport

from hookspan import TracedClient
from support import Traces


class CallingCli(Transport):
    """Sends a recording's first turn, and waits for the answer to each of its own requests.

    `work` has a function for a call's id. It does to the workspace what that call does, after its PreToolUse hooks.
    """

    def __init__(self, recording, work=None):
        self.recording = recording
        self.answers = []
        self.after_the_turn = anyio.sleep_forever
        self._work = work or {}
        self._hooks = {}
        self._can_ask = False
        self._send, self._written = anyio.create_memory_object_stream(math.inf)

    async def play(self, keywords=None, **options):
        """Gives the traces. `keywords` are those of `TracedClient`, and `options` those of `ClaudeAgentOptions`."""
        self._can_ask = "can_use_tool" in options
        traces = Traces()
        options = ClaudeAgentOptions(cwd=self.recording.plan.workspace, **options)
        with mock.patch.dict(os.environ, self.recording.env), anyio.fail_after(60):
            async with TracedClient(options, self, tracer_provider=traces.provider, **keywords or {}) as client:
                await client.query("go!")
                async for _ in client.receive_response():
                    pass
        return traces

    async def connect(self):
        pass

    async def end_input(self):
        pass

    def is_ready(self):
        return True

    async def close(self):
        self._send.close()
        self._written.close()

    async def write(self, data):
        self._send.send_nowait(json.loads(data))

    async def read_messages(self):
        opening = await self._written.receive()
        self._hooks = opening["request"]["hooks"] or {}
        response = {"subtype": "success", "request_id": opening["request_id"], "response": {}}
        yield {"type": "control_response", "response": response}
        await self._written.receive()  # The prompt.

        for row in self.recording.rows("read", "payload"):
            self.recording.write_files_until(row["at"])
            for request in self._requests_at(row):
                yield {"type": "control_request", "request_id": f"request_{len(self.answers)}", "request": request}
                answer = await self._written.receive()
                self.answers.append(answer["response"])
            if row["kind"] == "payload":
                self._do_the_work(row["payload"])
            elif not row["frame"]["type"].startswith("control_"):
                yield row["frame"]
                if row["frame"]["type"] == "result":
                    break
        await self.after_the_turn()

    def _requests_at(self, row):
        if row["kind"] == "payload":
            return list(self._hook_requests(row["payload"]))
        request = row["frame"].get("request", {})
        if self._can_ask and request.get("subtype") == "can_use_tool":
            return [request]
        return []

    def _hook_requests(self, payload):
        request = {"subtype": "hook_callback", "input": payload, "tool_use_id": payload.get("tool_use_id")}
        # The CLI runs them all at once. Of the orders that may give, this one has ours before the application's.
        for group in reversed(self._hooks.get(payload["hook_event_name"], [])):
            if re.search(group["matcher"] or "", payload.get("tool_name", "")):
                for callback_id in group["hookCallbackIds"]:
                    yield request | {"callback_id": callback_id}

    def _do_the_work(self, payload):
        if payload["hook_event_name"] == "PreToolUse" and payload["tool_use_id"] in self._work:
            self._work[payload["tool_use_id"]]()
