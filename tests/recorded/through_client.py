"""Plays a recording through a real `TracedClient`, with the scenario's real callbacks, on trio's virtual clock."""

import json
import os
from unittest import mock

import trio
from claude_agent_sdk import Transport
from trio.testing import MockClock

from hookspan import Policy, TracedClient
from hookspan.export.local import stored
from oracle.app import App
from support import Traces

SECOND = 1_000_000_000


def through_client(recording, policy):
    """Gives the spans. `policy` has keywords of `hookspan.Policy`."""
    traces = Traces()
    player = Player(recording, Policy(**policy), traces.provider)
    with mock.patch.dict(os.environ, recording.env, clear=True), mock.patch("time.time_ns", player.now):
        trio.run(player.play, clock=player.clock)
    return [stored(span) for span in traces.spans]


class Player:
    """Does what the app's diary says that the app did, at the same times."""

    def __init__(self, recording, policy, tracer_provider):
        self.clock = MockClock(autojump_threshold=0)
        self._recording = recording
        self._policy = policy
        self._tracer_provider = tracer_provider
        self._app = App(recording.plan, diary=mock.Mock(), client_class=None)

    def now(self):
        """Whoever looks at the clock then finds the CLI's files as they were at that time."""
        now = self._recording.began + round(self.clock.current_time() * SECOND)
        self._recording.write_files_until(now)
        return now

    async def wait_for(self, entry):
        await trio.sleep_until((entry["at"] - self._recording.began) / SECOND)
        self.now()

    async def play(self):
        length = (self._recording.ended - self._recording.began) / SECOND
        with trio.fail_after(length + 60):
            for entries in _by_connection(self._recording.diary):
                await self._connect(entries)

    async def _connect(self, entries):
        connecting = entries[0]
        await self.wait_for(connecting)
        transport = RecordedCli(entries, self.wait_for)
        client = TracedClient(
            self._app.options(resume=connecting["resume"], fork=connecting["fork"]),
            transport,
            tracer_provider=self._tracer_provider,
            policy=self._policy,
        )
        async with client, trio.open_nursery() as tasks:
            tasks.start_soon(_read_all, client)
            await self._act(client, entries, tasks)
            tasks.cancel_scope.cancel()
        transport.assert_answers_are_as_recorded()

    async def _act(self, client, entries, tasks):
        """A client whose app is killed is closed at that moment, which ends its spans as SIGTERM does."""
        for entry in entries:
            if entry["kind"] in ("closing", "killed"):
                await self.wait_for(entry)
                return
            if entry["kind"] == "preparing":
                await self.wait_for(entry)
                self._app.prepare_for_turn(entry["stop_is_refused"])
            elif entry["kind"] == "interrupting":
                await self.wait_for(entry)
                tasks.start_soon(client.interrupt)
            elif entry["kind"] == "wrote" and entry["frame"]["type"] == "user":
                await self.wait_for(entry)
                await client.query(_only(entry["frame"]))


class RecordedCli(Transport):
    """Sends one connection's frames, each at its time."""

    def __init__(self, entries, wait_for):
        self._entries = entries
        self._wait_for = wait_for
        self._written = []

    async def connect(self):
        pass

    async def end_input(self):
        pass

    def is_ready(self):
        return True

    async def write(self, data):
        self._written.append(json.loads(data))

    async def read_messages(self):
        for entry in self._of_kind("read"):
            await self._wait_for(entry)
            yield self._addressed(entry["frame"])
        await trio.sleep_forever()

    async def close(self):
        for entry in self._of_kind("closed"):
            await self._wait_for(entry)

    def assert_answers_are_as_recorded(self):
        """Else the frames that follow would be those of another run."""
        answers = _answers_among(self._written)
        for request_id, recorded in _answers_among(self._recorded_writes()).items():
            assert answers.get(request_id) == recorded, "A callback answers otherwise now. Record the run again."

    def _addressed(self, frame):
        """The SDK gives its requests random ids, so the CLI's answer needs the new one."""
        if frame["type"] != "control_response":
            return frame
        new_ids = dict(zip(_request_ids(self._recorded_writes()), _request_ids(self._written), strict=False))
        response = frame["response"]
        return frame | {"response": response | {"request_id": new_ids.get(response["request_id"])}}

    def _recorded_writes(self):
        return [entry["frame"] for entry in self._of_kind("wrote")]

    def _of_kind(self, kind):
        return [entry for entry in self._entries if entry["kind"] == kind]


def _request_ids(frames):
    return [frame["request_id"] for frame in frames if frame["type"] == "control_request"]


def _answers_among(frames):
    """Without those of MCP servers, whose wording goes with the version of the `mcp` package."""
    responses = [frame["response"] for frame in frames if frame["type"] == "control_response"]
    return {each["request_id"]: each for each in responses if "mcp_response" not in each.get("response", {})}


def _by_connection(diary):
    connections = []
    for entry in diary:
        if entry["kind"] == "connecting":
            connections.append([])
        connections[-1].append(entry)
    return connections


async def _only(message):
    yield message


async def _read_all(client):
    async for _ in client.receive_messages():
        pass
