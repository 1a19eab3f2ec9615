"""A recorded run, laid out in a folder as it was in its sandbox. `recorder.py` says what its rows are."""

import json
import os
import re
from collections import deque

from oracle import scenario
from oracle.checks import findings_in
from oracle.differences import unavoidable
from oracle.plan import Plan
from oracle.play import Played
from oracle.witnesses import Exchange, Heard, Stamp, Witnesses
from recorded.recorder import FRAMES, compact

FILE_KINDS = ("line", "text", "shortened")
NOT_OF_THE_DIARY = ("scenario", "exchange", "stamp", "payload", "exited", *FILE_KINDS)


class Recording:
    """The CLI's files are empty at first, and grow with `write_files_until`."""

    def __init__(self, name, root, folder=FRAMES):
        self.root = root
        self._rows = _read_rows(folder / f"{name}.jsonl", root)
        (recorded,) = self.rows("scenario")
        self.scenario = eval(recorded["scenario"], vars(scenario))
        self.plan = Plan(self.scenario, root / "workspace")
        self.diary = [row for row in self._rows if row["kind"] not in NOT_OF_THE_DIARY]
        self.began = self.diary[0]["at"]
        self.ended = self._rows[-1]["at"]
        self.env = {
            "HOME": str(root / "home"),
            "CLAUDE_CONFIG_DIR": str(root / "home" / ".claude"),
            "TMPDIR": str(root / "tmp"),
            "HOOKSPAN_HOME": str(root / "hookspan"),
        }
        self._unwritten = deque(self.rows(*FILE_KINDS))
        for file, text in self.plan.files.items():
            _with_folder(self.plan.workspace / file).write_text(text)

    def rows(self, *kinds):
        return [row for row in self._rows if row["kind"] in kinds]

    @property
    def witnesses(self):
        exchanges = [Exchange(**_without(row, "kind")) for row in self.rows("exchange")]
        for exchange in exchanges:
            exchange.heard = [Heard(**heard) for heard in exchange.heard]
        stamps = {row["call_id"]: Stamp(**_without(row, "kind", "call_id")) for row in self.rows("stamp")}
        return Witnesses(exchanges, stamps, self.diary)

    def faults_in(self, traces=None, overlaps=None):
        """What the oracle finds wrong with these, which are as in `Played`."""
        played = Played(self.plan, self.witnesses, traces or {}, overlaps or {}, complaints=[])
        return [str(finding) for finding in findings_in(played) if not unavoidable(finding, played)]

    def lose_the_logs(self):
        """As if the CLI wrote no transcripts."""
        self._unwritten = deque(row for row in self._unwritten if "/projects/" not in row["file"])

    def write_files_until(self, moment):
        while self._unwritten and self._unwritten[0]["at"] <= moment:
            self._write(self._unwritten.popleft())

    def _write(self, row):
        path = _with_folder(self.root / row["file"])
        if row["kind"] == "line":
            with path.open("a", encoding="utf-8") as file:
                print(compact(row["line"]), file=file)
        elif row["kind"] == "shortened":
            lines = path.read_bytes().splitlines(keepends=True)
            path.write_bytes(b"".join(lines[: row["lines"]]))
        elif row["text"] is None:
            path.unlink(missing_ok=True)
            return
        else:
            path.write_text(row["text"], encoding="utf-8")
        os.utime(path, ns=(row["at"], row["at"]))


def _read_rows(file, root):
    text = file.read_text(encoding="utf-8")
    for folder in "workspace", "home", "tmp", "":
        path = str(root / folder)
        text = text.replace(f"<{folder or 'sandbox'}>", path)
        text = text.replace(f"<dashed-{folder}>", re.sub(r"\W|_", "-", path))
    return [json.loads(row) for row in text.split("\n") if row]


def _without(row, *names):
    return {name: value for name, value in row.items() if name not in names}


def _with_folder(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
