"""A real run's frames and transcripts, kept so that the readers and the assembly can be tested with no binary.

`nox -s record` writes them. The hook payloads are those among the frames: callbacks and commands get the same.
"""

import json
import time
from pathlib import Path
from unittest import mock

from opentelemetry.metrics import NoOpMeter

from hookspan.agents.claude import frames, hooks, log, wire
from hookspan.export.local import stored
from hookspan.hooks import billing, receive
from hookspan.hooks.spans import SessionFacts, SpanMaker
from hookspan.hooks.timeline import Timeline
from hookspan.privacy import Gate
from hookspan.sdk import requests, tap
from hookspan.sdk.configuration import Configuration
from hookspan.sdk.connection import Connection
from hookspan.sdk.guards import GuardedTracker, Guarding
from hookspan.sdk.prompts import QueuedPrompt
from recorded.payloads import CASSETTES, template
from support import Traces, counts

FOLDER = CASSETTES / "frames"
BULK = ("api-request-blob", "api-request-shape", "attachment", "prompt_snapshot", "file-history-snapshot")
INIT = ("type", "subtype", "cwd", "session_id", "timestamp", "model", "tools")


class Recorder:
    """Notes each frame as the tap reads it, with how many lines each transcript had by then."""

    def __init__(self, stage, monkeypatch):
        self.stage, self.frames, self.began = stage, [], time.time_ns()
        read = tap._read
        monkeypatch.setattr(tap, "_read", lambda frame: self._note(frame) or read(frame))

    def _note(self, frame):
        if frame["type"] != "control_response":
            kept = {name: frame[name] for name in INIT if name in frame} if frame.get("subtype") == "init" else frame
            lines = {name: len(lines) for name, lines in self._files().items()}
            self.frames.append(json.loads(json.dumps({"at": time.time_ns(), "lines": lines, "frame": kept})))

    def _files(self):
        (project,) = list(self.stage.box.home.glob(".claude/projects/*")) or [self.stage.workspace]
        found = {}
        for file in project.rglob("*.json*"):
            whole = file.read_text().split("\n")[: -1 if file.suffix == ".jsonl" else None]
            lines = map(json.loads, filter(None, whole))
            found[str(file.relative_to(project))] = [line for line in lines if line.get("type") not in BULK]
        return found

    def save(self, name):
        rows = [{"began": self.began, "served": [[each.id, *counts(each)] for each in self.stage.model.served]}]
        rows += self.frames + [{"file": file, "line": line} for file, lines in self._files().items() for line in lines]
        FOLDER.mkdir(exist_ok=True)
        text = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
        (FOLDER / f"{name}.jsonl").write_text(template(text, self.stage.box.root))


class Recording:
    """Plays a recording in `folder`, through each way in."""

    def __init__(self, name, folder):
        text = (FOLDER / f"{name}.jsonl").read_text().replace("<home>", str(folder))
        text = text.replace("<workspace>", "/srv/shop").replace("<dashed-workspace>", "-srv-shop")
        head, *self._rows = map(json.loads, text.splitlines())
        self._began, self.served = head["began"], head["served"]
        self._config = Path(folder, ".claude")
        self._project = self._config / "projects" / "-srv-shop"
        self._frames = [row for row in self._rows if "frame" in row]

    def _write(self, lengths=None):
        for name in {row["file"] for row in self._rows if "file" in row}:
            lines = [json.dumps(row["line"], separators=(",", ":")) for row in self._rows if row.get("file") == name]
            (self._project / name).parent.mkdir(parents=True, exist_ok=True)
            kept = lines if lengths is None else lines[: lengths.get(name, 0)]
            (self._project / name).write_text("".join(f"{line}\n" for line in kept))

    def through_the_client(self, policy):
        traces, gate = Traces(), Gate(policy)
        tracker = GuardedTracker(Guarding(), traces.app, NoOpMeter("none"), gate, "claude", "anthropic")
        with mock.patch("time.time_ns", lambda: self._began):
            connection = Connection(tracker, gate, self._config, None, Configuration())
        connection.prompts.add(QueuedPrompt("go!", self._began, None))
        for row in self._frames:
            self._write(row["lines"])
            frame = wire.read(row["frame"])
            if isinstance(frame, frames.Request):
                requests.arrived(connection, frame, row["at"])
            elif frame:
                connection.take(frame, row["at"])
        self._write()
        connection.catch_up(row["at"], give_up=True)
        return [stored(span) for span in traces.spans]

    def through_hooks(self, policy, with_log=True, with_hooks=True):
        self._write()
        gate, events = Gate(policy), []
        for row in self._frames if with_hooks else ():
            if payload := row["frame"].get("request", {}).get("input"):
                event = hooks.translate(payload, "", {})
                event.at = row["at"]
                events.append(receive._gated(gate, event))
        (main,) = self._project.glob("*.jsonl")
        timeline = Timeline(log.read(str(main), 0, {}) if with_log else (), events)
        timeline.close()
        maker = SpanMaker(SessionFacts("claude", main.stem), timeline, billing.Bills(timeline), gate, {})
        for turn in timeline.turns:
            maker.add_turn(turn)
        return sorted(maker.spans, key=lambda span: (span.start, -span.end))
