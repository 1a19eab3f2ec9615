"""Finds the log files in a folder and reads their lines. A file that is passed over is reported, with the reason."""

from __future__ import annotations

import codecs
import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from .._json import Json, parse
from .claude.transcript import BULK

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Report = Callable[[str], object]

_LOGS = (".jsonl", ".jsonl.zst")  # Codex compresses its older logs.
_PACKED_LOGS = (".jsonl.gz", ".jsonl.bz2", ".jsonl.xz", ".jsonl.zip")
_WORKFLOW_JOURNAL = "subagents/workflows/*/journal.jsonl"  # Claude Code keeps it among the logs, and it is none.
_LONGEST_LINE = 256_000_000  # In bytes. A damaged file may be one endless line.
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # A copy made with `>` in Windows PowerShell begins so.
_BUFFER = 1 << 18


def logs_in(places: Iterable[Path], report: Report) -> Iterator[Path]:
    """Each log once, however many links lead to it. A place is a folder, or a log with those of its subagents."""
    paths = dict.fromkeys(path for place in places for path in _candidates_in(place, report))
    seen: dict[str, Path] = {}
    for path in sorted(paths, key=os.path.islink):  # A log's name is its session's id, and a link's may not be.
        if reason := _why_unusable(path):
            report(f"{path} was skipped: {reason}.")
            continue
        first = seen.setdefault(os.path.realpath(path), path)
        if first == path:
            yield path
        else:
            report(f"{path} was skipped: it is the same file as {first}.")


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".zst"


def uncompressed(path: Path) -> Path:
    """The path at which the agent wrote the log."""
    if is_compressed(path):
        return path.with_suffix("")
    return path


def lines_of(path: Path, report: Report) -> Iterator[tuple[int, Json]]:
    """Each line with its number. One that cannot be read is empty."""
    number = 0
    try:
        with _open(path) as file:
            for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), b""), 1):
                if len(line) == _LONGEST_LINE:
                    _skip_rest_of(line, file)
                    yield number, {}
                elif not (line.isspace() or line.startswith(BULK)):
                    yield number, parse(line) or parse(_repaired(line))
    except (zstd.ZstdError, EOFError) as error:
        report(f"{path} is damaged, and nothing after line {number} could be read: {error}.")


def _repaired(line: bytes) -> str:
    """The text of a line whose damage leaves its counts whole.

    A byte that is not UTF-8 spoils one character. A crash can leave zero bytes at a log's end, and the agent's next
    line then follows those.
    """
    return line.lstrip(b"\0").decode(errors="replace")


def _open(path: Path) -> BinaryIO | zstd.ZstdFile:
    if is_compressed(path):
        return zstd.ZstdFile(path)
    file = io.BufferedReader(io.FileIO(path), _BUFFER)
    if not file.peek().startswith(_UTF_16):
        return file
    with file:
        return io.BytesIO(file.read().decode("utf-16", errors="replace").encode())


def _skip_rest_of(line: bytes, file: BinaryIO | zstd.ZstdFile) -> None:
    while line and not line.endswith(b"\n"):
        line = file.readline(_BUFFER)


def _candidates_in(place: Path, report: Report) -> Iterator[Path]:
    if place.is_dir():
        yield from _walk(place, report)
        return
    yield place
    subagents = uncompressed(place).with_suffix("") / "subagents"
    if os.path.isdir(subagents):
        yield from (path for path in _walk(subagents, report) if path.name.startswith("agent-"))


def _walk(top: Path, report: Report) -> Iterator[Path]:
    """Follows links, but enters no folder twice."""

    def complain(error: OSError) -> None:
        report(f"{error.filename} was skipped: {error.strerror}.")

    entered = set()
    for folder, subfolders, names in os.walk(top, onerror=complain, followlinks=True):
        real = os.path.realpath(folder)
        if real in entered:
            subfolders.clear()
            continue
        entered.add(real)
        subfolders.sort()
        for name in sorted(names):
            path = Path(folder, name)
            if path.match(_WORKFLOW_JOURNAL):
                continue
            # A link that leads nowhere may have been a whole folder of logs.
            if name.lower().endswith(_LOGS + _PACKED_LOGS) or not os.path.exists(path):
                yield path


def _why_unusable(path: Path) -> str | None:
    try:
        about = path.stat()
    except OSError as error:
        if os.path.islink(path):
            return f"it is a link that cannot be followed ({error.strerror})"
        return error.strerror
    if not stat.S_ISREG(about.st_mode):
        return "it is not a regular file"  # To open a pipe would wait for ever.
    if about.st_size == 0:
        return "it is empty"
    if path.name.lower().endswith(_PACKED_LOGS):
        return "it must be unpacked first"
    return None
