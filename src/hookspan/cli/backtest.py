"""`hookspan backtest`."""

from __future__ import annotations

import functools
import json
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._home import home
from .._json import MILLISECOND, Json, mapping
from ..views.text import counted, duration, plain
from .output import AsJson, console, explained, fail, print_table, warn
from .periods import Since, moment_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..agents.history import PastSession
    from ..backtesting.changes import Kind
    from ..backtesting.guards import Runner
    from ..backtesting.report import Report

_TITLES: dict[Kind, str] = {
    "newly_denied": "Newly denied: {} that ran would be denied",
    "newly_asked": "Newly asked: {} would be asked about",
    "newly_allowed": "Newly allowed: {} that a hook denied would run",
    "rewritten": "Rewritten: {} would get another input",
    "failed": "Failed: {} to a guard failed",
}
_MOST_GROUPS_SHOWN = 15
_WIDEST_TEXT = 300
_LONGEST_TIMEOUT = 3600
_SECONDS_BETWEEN_LINES = 5  # Of progress, where there is no terminal to draw a bar on.
_MAIN_FIELDS = ("command", "file_path", "notebook_path", "url")


def backtest(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="TARGET",
            help="MODULE:NAME or FILE.py:NAME of a ClaudeAgentOptions, a function that makes one, or one callback.",
        ),
    ] = None,
    path: Annotated[
        Path | None, typer.Argument(metavar="PATH", help="A log or a folder. By default Claude Code's own folder.")
    ] = None,
    command: Annotated[str | None, typer.Option(metavar="LINE", help="A command hook, in place of TARGET.")] = None,
    since: Since = None,
    tool: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this tool's calls. Repeatable.")] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="A guard's time for a call, where no HookMatcher gives one.")
    ] = 10,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if a guard failed or a call is newly allowed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Put past tool calls to a PreToolUse guard, and report what would change. No tool, model or agent is run.

    The guard really runs, with its side effects, and it sees today's files.
    """
    from ..backtesting.replay import Backtest
    from ..backtesting.report import Report
    from ..hooks import config
    from ..privacy.policy import policy_from_environment

    path = _logs_path(target, path, command)
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        fail(f"--timeout must be more than 0 and at most {_LONGEST_TIMEOUT} seconds, not {timeout:g}.")

    warn_once = functools.cache(warn)
    with explained(), ExitStack() as cleanup:
        # The guards run in sessions of their own, so only this process can end them.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        cleanup.callback(signal.signal, signal.SIGTERM, previous)
        policy = policy_from_environment(**config.load(str(home())).get("policy", {}))
        first_moment = moment_of(since) or 0
        runner = _runner_of(target or "", command, timeout, warn_once)
        cleanup.callback(runner.stop)
        sessions = _sessions_in(path, warn_once)
        report = Report(runner.guards)
        cleanup.callback(report.close)

        replay = Backtest(
            runner, report, home=home(), policy=policy, since=first_moment, only_tools=tool or [], warn=warn_once
        )
        _show_progress(replay.run(sessions), report, total=sum(session.size for session in sessions))
        _warn_of_gaps(report, len(sessions), is_filtered=bool(since or tool))
        if as_json:
            _print_json(report)
        else:
            _draw(report)
    if check and (report.counts["failed"] or report.counts["newly_allowed"]):
        raise typer.Exit(1)


def _logs_path(target: str | None, path: Path | None, command: str | None) -> Path | None:
    """Checks that exactly one guard is named, and returns PATH. With `--command`, that arrives in TARGET's place."""
    if command is None and target is None:
        fail("Name the guard: app.agent:OPTIONS, app.guards:no_rm or --command ./guard.sh.")
    if command is None or target is None:
        return path
    names_a_guard = ":" in target and not Path(target).exists()
    if path is not None or names_a_guard:
        fail("Give a TARGET or --command, and not both.")
    return Path(target)


def _runner_of(target: str, command: str | None, timeout: float, warn: Callable[[str], object]) -> Runner:
    from ..backtesting.callbacks import Callbacks
    from ..backtesting.command import Command

    if command is not None:
        return Command(command, timeout)
    return Callbacks(target, timeout, warn)


def _sessions_in(path: Path | None, warn: Callable[[str], object]) -> list[PastSession]:
    from ..agents import hook_format
    from ..agents.history import sessions_in

    if path and not path.exists():
        fail(f"{path} does not exist.")
    place = (path or Path(hook_format("claude").home(), "projects")).absolute()
    found = []
    if place.exists():
        found = sessions_in([place], warn)
    sessions = [session for session in found if session.agent == "claude"]
    if not sessions:
        advice = "Name a log or a folder that has some."
        if found:
            advice = "Codex's logs cannot be backtested."
        fail(f"No log of Claude Code was found in {place}. {advice}")
    return sessions


def _show_progress(steps: Iterator[int], report: Report, total: int) -> None:
    """Runs the `steps`, each of which gives the bytes of log that it has finished."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    is_terminal = sys.stderr.isatty()
    pause: float = _SECONDS_BETWEEN_LINES
    if is_terminal:
        pause = 0.1
    columns = "Backtesting", BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    done = 0
    shown_at = time.monotonic()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_terminal) as bar:
        task = bar.add_task("", total=total)
        for size in steps:
            done += size
            if time.monotonic() - shown_at < pause:
                continue
            shown_at = time.monotonic()
            calls = counted(report.calls, "call")
            bar.update(task, completed=done, description=calls)
            if not is_terminal:
                print(f"Backtesting: {calls}, {done / total:.0%} of the logs.", file=sys.stderr)


def _warn_of_gaps(report: Report, sessions: int, *, is_filtered: bool) -> None:
    """Says what an empty list does not prove."""
    if not report.calls:
        chosen = ""
        if is_filtered:
            chosen = " that --since and --tool let through"
        warn(f"Checked nothing: no tool call{chosen} was found in {counted(sessions, 'session')}.")
    elif not any(timing.calls for timing in report.timings.values()):
        warn(f"No guard was run: no matcher covers any of the {counted(report.calls, 'call')}.")
    if report.in_doubt:
        warn(
            f"{counted(report.in_doubt, 'call')} that an older CLI logged with an error cannot count as newly allowed: "
            "its log does not tell a hook's denial from other errors."
        )


def _print_json(report: Report) -> None:
    """Prints the report one item at a time, so that no list is ever whole in memory."""
    guards = [
        {
            "name": guard.name,
            "matcher": guard.matcher,
            "calls": timing.calls,
            "mean_ms": timing.mean / MILLISECOND,
            "longest_ms": timing.longest / MILLISECOND,
        }
        for guard, timing in report.timings.items()
    ]
    print(f'{{\n  "calls": {report.calls},\n  "sessions": {report.sessions},')
    for kind in _TITLES:
        if not report.counts[kind]:
            print(f'  "{kind}": [],')
            continue
        before = f'  "{kind}": ['
        for item in report.items(kind):
            print(f"{before}\n    {item}", end="")
            before = ","
        print("\n  ],")
    print(f'  "guards": {json.dumps(guards)}\n}}')


def _draw(report: Report) -> None:
    out = console()
    print(f"{counted(report.calls, 'call')} from {counted(report.sessions, 'session')}.")
    if report.calls and not report.counts:
        print("Nothing would change.")
    for kind, title in _TITLES.items():
        if not report.counts[kind]:
            continue
        print()
        out.print(title.format(counted(report.counts[kind], "call")), style="bold", soft_wrap=True)
        shown = report.groups(kind)[:_MOST_GROUPS_SHOWN]
        for group in shown:
            _draw_group(group.count, group.example)
        if left := report.counts[kind] - sum(group.count for group in shown):
            print(f"{left:>7,}  more, which --json lists")
    print()
    rows = [
        (guard.name, guard.matcher or "*", f"{timing.calls:,}", duration(timing.mean), duration(timing.longest))
        for guard, timing in report.timings.items()
    ]
    headings = "Guard", "Matcher", "Calls", "Mean", "Longest"
    print_table(headings, rows, right=headings[2:])


def _draw_group(count: int, example: Json) -> None:
    details = []
    if "updated_input" in example:
        details.append(_rewrite_in_brief(example["input"], example["updated_input"]))
    speaker = example["guard"] or "It was denied"
    if example.get("failed_open"):
        speaker += " failed open"
    details.append(": ".join(filter(None, (speaker, example["reason"]))))
    details.append(f"as in call {example['tool_call_id']} of session {example['session_id']}")

    print(f"{count:>7,}  {plain(example['tool'])}  {_cut(_brief(example['input']), _WIDEST_TEXT)}")
    for line in details:
        print(f"{'':9}{_cut(line, 2 * _WIDEST_TEXT)}")


def _rewrite_in_brief(before: object, after: object) -> str:
    """What a rewrite changes, which need not be the field that a call is shown by."""
    if not isinstance(before, dict) or not isinstance(after, dict):
        return f"becomes {_brief(after)}"
    changed = {name: value for name, value in after.items() if name not in before or before[name] != value}
    lost = [name for name in before if name not in after]
    parts = []
    if changed:
        parts.append(f"gets {json.dumps(changed, ensure_ascii=False)}")
    if lost:
        parts.append(f"loses {', '.join(lost)}")
    return " and ".join(parts) or "changes only in what is not shown"


def _brief(input_: object) -> str:
    """The field that says most about a call, or else all of its input."""
    if input_ is None:
        return "(withheld)"
    for name in _MAIN_FIELDS:
        if name in mapping(input_):
            return str(mapping(input_)[name])
    return json.dumps(input_, ensure_ascii=False)


def _cut(text: str, width: int) -> str:
    if len(text) > width:
        text = text[:width] + "..."
    return plain(text)
