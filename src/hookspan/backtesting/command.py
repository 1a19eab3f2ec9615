"""Runs a command hook as the CLI does: through the shell, in the call's folder, with the payload on stdin."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..agents.claude.commands import run_of_exit
from ..agents.claude.configured import ConfiguredHook, name_of, script_of
from ..agents.entries import HookRun
from ..hooks.setup.probe import why_it_cannot_run
from .guards import EVENT, Guard, Question, end_with_children, timed_out

_SECONDS_BETWEEN_LOOKS = 0.05
_MOST_OUTPUT = 20_000_000
_PROJECT_VARIABLE = re.compile(r"\$CLAUDE_PROJECT_DIR\b|\$\{CLAUDE_PROJECT_DIR\}")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\;&|<>()])+""")


class Command:
    """One command line, whose script is found from the current folder."""

    def __init__(self, line: str, timeout: float) -> None:
        if not line.strip():
            raise ValueError("--command is empty. Give a command line, as in --command ./guard.sh.")
        is_plain = not re.search(r"\$\(|`", line)  # Else only a shell could tell what it runs.
        if is_plain and (why := why_it_cannot_run(ConfiguredHook(EVENT, None, line), Path.cwd())):
            raise ValueError(f"The command cannot run: {why}.")
        self._line = _anchored(line)
        self.guards = [Guard(number=0, name=name_of(line), matcher=None, timeout=timeout)]

    def answers(self, questions: Sequence[Question]) -> Iterator[HookRun]:
        return map(self._answer, questions)

    def stop(self) -> None:
        """Nothing runs between two answers."""

    def _answer(self, question: Question) -> HookRun:
        began = time.perf_counter_ns()
        with self._started(question) as process:
            try:
                stdout, stderr = _output_of(process, question.guard.timeout)
            except subprocess.TimeoutExpired:
                end_with_children(process)
                return timed_out(question.guard, closed=False)
            except BaseException:  # Ctrl-C does not reach another session.
                end_with_children(process)
                raise
        run = run_of_exit(
            EVENT,
            question.tool,
            self._line,
            code=process.returncode,
            stdout=stdout.decode(errors="replace"),
            stderr=stderr.decode(errors="replace"),
        )
        run.name = question.guard.name
        run.duration = time.perf_counter_ns() - began
        return run

    def _started(self, question: Question) -> subprocess.Popen[bytes]:
        with tempfile.TemporaryFile() as payload:
            payload.write(question.payload + b"\n")
            payload.seek(0)
            return subprocess.Popen(
                self._line,
                shell=True,
                cwd=next(filter(_can_be_entered, (question.cwd, question.project)), None),
                env=os.environ | {"CLAUDE_PROJECT_DIR": re.sub("[\0\ud800-\udfff]", "", question.project)},
                stdin=payload,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )


def _output_of(process: subprocess.Popen[bytes], timeout: float) -> tuple[bytes, bytes]:
    """The command's stdout and stderr. Raises `TimeoutExpired` if it does not exit in time.

    Like the CLI, this waits for the command to exit, and not for children that keep its pipes open.
    """
    deadline = time.monotonic() + timeout
    while True:
        has_exited = process.poll() is not None
        try:
            return process.communicate(timeout=_SECONDS_BETWEEN_LOOKS)
        except subprocess.TimeoutExpired as so_far:
            stdout = so_far.stdout or b""
            stderr = so_far.stderr or b""
            if has_exited:
                return stdout, stderr
            if len(stdout) + len(stderr) > _MOST_OUTPUT:  # It is read no further, and so gets stuck.
                process.wait(max(0, deadline - time.monotonic()))
            if time.monotonic() > deadline:
                raise


def _can_be_entered(folder: str) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.X_OK)


def _anchored(line: str) -> str:
    """`line` with absolute paths to the files that it names here, since it will run in each session's folder."""
    script, _ = script_of(line)

    def anchor(match: re.Match[str]) -> str:
        word = "".join(shlex.split(match[0]))
        path = _PROJECT_VARIABLE.sub(".", word)
        is_from_here = path.startswith(("./", "../"))
        is_script = word == script and ("/" in word or "." in word)
        if (is_script or is_from_here) and os.path.isfile(path):
            return shlex.quote(os.path.abspath(path))
        return match[0]

    return _WORD.sub(anchor, line)
