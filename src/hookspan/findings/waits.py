"""Time in which an agent waited for a person."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from .. import tools
from ..store.spans import StoredSpan
from .finding import Finding
from .measures import elapsed_seconds, is_call, is_timed, length_of, measured_seconds, tool_of

_SHORTEST = 10**9  # Nanoseconds. A quicker answer came from code. The store's index of notable spans has none quicker.
_FEWEST_SECONDS = 5
_MOST_NAMED = 3


def is_wait(span: StoredSpan) -> bool:
    is_question = is_call(span) and tools.is_question(tool_of(span))
    if not (is_question or span.name.startswith("permission ")):
        return False
    # Where the process was lost, nobody knows when the wait ended.
    return length_of(span) >= _SHORTEST and span.state != "unfinished"


def waits(spans: Iterable[StoredSpan]) -> Iterator[Finding]:
    """One finding for requests for permission, and one for questions."""
    found = list(filter(is_wait, spans))
    # A question is put to the person through a request for permission, and the two are one wait.
    asked_through = {(span.trace_id, span.parent_id) for span in found if not is_call(span)}
    found = [span for span in found if (span.trace_id, span.span_id) not in asked_through]

    yield from _finding(
        [span for span in found if not tools.is_question(tool_of(span))],
        what="permission",
        advice="Allow the calls that you always approve, in `allowed_tools` or the settings' `permissions.allow`.",
    )
    yield from _finding(
        [span for span in found if tools.is_question(tool_of(span))],
        what="an answer",
        advice="Have a Notification hook tell you when the agent waits, and settle in the prompt what it keeps asking.",
    )


def _finding(found: Sequence[StoredSpan], *, what: str, advice: str) -> Iterator[Finding]:
    if elapsed_seconds(found) < _FEWEST_SECONDS:
        return
    most_asked = Counter(map(tool_of, found)).most_common(_MOST_NAMED)
    summary = f"The agent waited for {what}: " + ", ".join(f"{tool} ({count:,})" for tool, count in most_asked)
    if untimed := [span for span in found if not is_timed(span)]:
        summary += f". A log's times suggest {elapsed_seconds(untimed):,.0f} s that were not measured"
    longest = max(found, key=length_of)
    yield Finding(
        kind="waiting",
        count=len(found),
        seconds=measured_seconds(found),
        trace_id=longest.trace_id,
        span_id=longest.span_id,
        summary=summary,
        advice=advice,
    )
