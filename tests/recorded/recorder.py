"""Plays a scenario on the real binary, and writes down all that a replay needs.

A recording has one JSON row to a line. Each has a `kind` and, if it happened at some time, an `at` in nanoseconds:

scenario          what was played
exchange, stamp   the witnesses
line              a file gained this line
text              a file came to hold this text, or was deleted (null)
shortened         a file was cut back to this many `lines`
payload           the command hooks of the CLI with this `pid` were sent this
exited            the CLI with this `pid` was gone
any other         an entry of the app's diary, which has the wire both ways
"""

import json
import re
import shlex
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict

import psutil

from hookspan._json import parse
from oracle.play import staged
from recorded.payloads import CASSETTES, ROOT, template

FRAMES = CASSETTES / "frames"
RACES = CASSETTES / "races"
POLL_SECONDS = 0.005
WATCHED = ("home/.claude/projects/**/*", "home/.claude/sessions/*.json", "*/.claude/settings.json")
BULKY_LINES = ("api-request-blob", "api-request-shape", "file-history-snapshot")
BULKY_ATTACHMENTS = ("prompt_snapshot", "environment", "remote_session_change", "session_context", "model", "date")
LISTINGS = ("_listing", "_delta")  # How the types of the other bulky attachments end.
PLACE_IN_TRANSCRIPT = ("parentUuid", "isSidechain", "agentId", "type", "uuid", "timestamp", "cwd", "sessionId")
OFFERS = ("commands", "models", "capabilities")  # The CLI lists these as it starts.
STATUS = ("pid", "sessionId", "status", "updatedAt", "statusUpdatedAt")  # The rest of that file names the machine.


def record(scenario, keep_in=None):
    """Returns the run as the oracle saw it live, and the text of its recording."""
    with staged(scenario, keep_in) as stage:
        box = stage.box
        payloads = _keep_payloads(box)
        with Watcher(box.root, payloads) as watcher:
            stage.run_app()
        played = stage.gather()
        witnesses = played.witnesses
        diary = [_slim_entry(entry) for entry in witnesses.diary if not _is_piece_of_a_block(entry)]
        timed = [*diary, *watcher.rows(), *_payload_rows(payloads)]
    rows = [{"kind": "scenario", "scenario": repr(scenario)}]
    rows += [{"kind": "exchange", **asdict(exchange)} for exchange in witnesses.exchanges]
    rows += [{"kind": "stamp", "call_id": call_id, **asdict(stamp)} for call_id, stamp in witnesses.stamps.items()]
    rows += sorted(timed, key=lambda row: row["at"])
    text = "".join(f"{compact(row)}\n" for row in rows)
    return played, _without_this_machine(text, box.root)


def compact(value):
    """As the CLI writes its lines."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _without_this_machine(text, root):
    text = template(text, root)
    text = text.replace(sys.prefix, "/opt/venv").replace(str(ROOT), "/opt/hookspan")
    return re.sub(r"127\.0\.0\.1:\d+", "guards.test", text)  # Where the http hooks were.


def _keep_payloads(box):
    """Has each of hookspan's hooks copy its input to a file named `TIME-PID`. Returns their folder."""
    folder = box.root / "payloads"
    folder.mkdir()
    copy = f"tee {shlex.quote(str(folder))}/$(date +%s%N)-$CLAUDE_PID"
    path = box.home / ".claude" / "settings.json"
    if not path.exists():  # Only the client watches this run.
        return folder
    settings = json.loads(path.read_text())
    for groups in settings["hooks"].values():
        (hook,) = groups[0]["hooks"]
        preamble, _, command = hook["command"].partition("; ")
        hook["command"] = f"{preamble}; {copy} | {command}"
    path.write_text(json.dumps(settings))
    return folder


def _payload_rows(folder):
    for path in folder.iterdir():
        at, pid = map(int, path.name.split("-"))
        if text := path.read_text():  # Else the hook was stopped just then.
            yield {"kind": "payload", "at": at, "pid": pid, "payload": json.loads(text)}


class Watcher:
    """Notes each version of the CLI's files, and when each CLI exits."""

    def __init__(self, root, payloads):
        self._root = root
        self._payloads = payloads
        self._versions = {}  # For each path, its times and contents.
        self._stamps = {}
        self._exits = {}
        self._last_look = 0
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self._is_over.set()
        self._thread.join()
        self._look()

    def rows(self):
        for pid, at in self._exits.items():
            yield {"kind": "exited", "at": at, "pid": pid}
        for path, versions in self._versions.items():
            name = str(path.relative_to(self._root))
            if path.suffix == ".jsonl":
                yield from _growth(name, versions)
                continue
            for at, content in versions:
                yield {"kind": "text", "at": at, "file": name, "text": _text_of(path, content)}

    def _watch(self):
        while not self._is_over.wait(POLL_SECONDS):
            self._look()

    def _look(self):
        began = time.time_ns()
        paths = {path for pattern in WATCHED for path in self._root.glob(pattern) if path.is_file()}
        for path in paths:
            with suppress(FileNotFoundError):
                self._look_at(path)
        for path in self._stamps.keys() - paths:
            del self._stamps[path]
            self._versions[path].append((time.time_ns(), b""))
        pids = {int(path.name.split("-")[1]) for path in self._payloads.iterdir()}
        for pid in pids - self._exits.keys():
            if not _is_running(pid):
                self._exits[pid] = time.time_ns()
        self._last_look = began

    def _look_at(self, path):
        """A version is dated by the file's own time, since we may look late. That clock is coarse, and lags."""
        stat = path.stat()
        stamp = stat.st_mtime_ns, stat.st_size
        if stamp != self._stamps.get(path):
            content = path.read_bytes()
            if path.suffix == ".jsonl":
                content = content[: stat.st_size]  # Any more is of a later time.
            at = max(stat.st_mtime_ns, self._last_look)
            self._versions.setdefault(path, []).append((at, content))
            self._stamps[path] = stamp


def _text_of(path, content):
    if not content:
        return None
    if path.parent.name != "sessions":
        return content.decode()
    status = parse(content)  # The CLI writes it in place, so it may be torn.
    return compact({name: value for name, value in status.items() if name in STATUS})


def _is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _growth(name, versions):
    """A transcript mostly grows, but the CLI also takes lines back."""
    before = []
    for at, content in versions:
        whole_lines = content.split(b"\n")[:-1]
        lines = [_slim_line(line) for line in map(json.loads, whole_lines) if line.get("type") not in BULKY_LINES]
        shared = 0
        while shared < min(len(before), len(lines)) and before[shared] == lines[shared]:
            shared += 1
        if shared < len(before):
            yield {"kind": "shortened", "at": at, "file": name, "lines": shared}
        for line in lines[shared:]:
            yield {"kind": "line", "at": at, "file": name, "line": line}
        before = lines


def _slim_line(line):
    """A bulky attachment keeps its place, since the next line names it as its parent."""
    kind = line.get("attachment", {}).get("type", "")
    if kind not in BULKY_ATTACHMENTS and not kind.endswith(LISTINGS):
        return line
    return {name: line[name] for name in PLACE_IN_TRANSCRIPT if name in line} | {"attachment": {"type": kind}}


def _is_piece_of_a_block(entry):
    """The whole block comes again. A piece may hold half of a path, which could not be made into a template."""
    return entry.get("frame", {}).get("event", {}).get("type") == "content_block_delta"


def _slim_entry(entry):
    if entry["kind"] != "read":
        return entry
    frame = entry["frame"]
    if frame.get("subtype") == "init":
        _drop_offers(frame)
    elif frame["type"] == "control_response":
        _drop_offers(frame["response"].get("response") or {})
    return entry


def _drop_offers(fields):
    for name in fields.keys() & OFFERS:
        fields[name] = []
