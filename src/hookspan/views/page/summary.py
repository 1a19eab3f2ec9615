"""The top of the page: how it ended, what it took, and the rows that are worth a look."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from datetime import datetime, timezone

from ... import _names as names
from ...findings import Finding, findings_in
from ...store.spans import SpanStore
from ..text import counted, duration
from .captions import Tag, shortened, tags_of
from .contents import last_words
from .figures import Cost, short, total
from .outline import Outline, Step
from .passages import Passage
from .rows import Row, Rows

_ID_LENGTH = 12  # Enough for `hookspan show`. The raw attributes have all of it.
_MOST_FAILURES = 200
_FEWEST_TO_RANK = 20  # Fewer steps can be taken in at a glance.


@dataclass
class Failure:
    """The first of `count` failures that look the same."""

    row: Row
    words: Passage | None
    count: int = 1


@dataclass(frozen=True)
class Lead:
    """A finding, with the step that is its best example."""

    finding: Finding
    step: Step
    spent: str


@dataclass(frozen=True)
class Total:
    """One figure at the top of the page. `anchor` links to the row which took the most of it."""

    name: str
    value: str
    note: str = ""
    anchor: str = ""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """All that the template shows above the conversation."""

    title: str
    about: list[str]
    ending: Tag
    answer: str
    totals: list[Total]
    notes: list[str]
    warnings: dict[str, Step]
    failures: list[Failure]
    unlisted_failures: int
    leads: list[Lead]
    costliest: list[Row]
    slowest: list[Row]


def summary_of(store: SpanStore, outline: Outline, rows: Rows) -> Summary:
    """Sums up the traces for the top of the page. It also makes each step that a finding names stand out."""
    title = "A trace with no turn"
    answer = ""
    if outline.turns:
        prompts = (rows.one(turn.root).subject for turn in outline.turns)
        title = next(filter(None, prompts), counted(len(outline.turns), "turn")).partition("\n")[0]
        last = rows.one(outline.turns[-1].root).span
        answer = shortened(str(last.attributes.get(names.OUTPUT_VALUE, "")), 200)

    cost = total(turn.cost for turn in outline.turns)
    ranked = [step for step in outline.steps if step.kind in ("call", "chat")]
    priced = [step for step in ranked if step.kind == "chat" and step.cost.usd]
    costliest = heapq.nlargest(3, priced, key=lambda step: step.cost.usd or 0)
    slowest = heapq.nlargest(3, ranked, key=lambda step: step.length)
    totals = _totals(outline, cost, costliest, slowest)
    if len(ranked) < _FEWEST_TO_RANK:
        costliest = slowest = []
    warnings = _warnings(outline)
    return Summary(
        title=title,
        about=_about(outline),
        ending=_ending(outline, warnings),
        answer=answer,
        totals=totals,
        warnings=warnings,
        notes=_notes(outline, rows, cost),
        failures=_failures(outline, rows),
        unlisted_failures=max(len(outline.failures) - _MOST_FAILURES, 0),
        leads=_leads(store, outline, cost),
        costliest=[rows.one(step) for step in costliest],
        slowest=[rows.one(step) for step in slowest],
    )


def _about(outline: Outline) -> list[str]:
    start = min((step.place.start for step in outline.steps), default=0)
    facts = [f"{datetime.fromtimestamp(start / 1e9, timezone.utc):%Y-%m-%d %H:%M} UTC"]
    name = f"trace {outline.trace_ids[0][:_ID_LENGTH]}"
    if outline.turns:
        first = outline.turns[0].span
        facts = [first.attributes.get(names.AGENT_NAME, ""), first.project or "", first.branch or "", *facts]
        if len(outline.trace_ids) > 1:
            name = f"session {first.attributes.get(names.SESSION_ID, '')}"
    return [fact for fact in [*facts, name] if fact]


def _ending(outline: Outline, warnings: dict[str, Step]) -> Tag:
    """How the last turn ended. An agent can finish after many of its calls have failed."""
    if not outline.turns:
        return Tag("No turn ran", "note")
    last = outline.turns[-1].span
    if last.state == "running":
        return Tag("Still running", "warning")
    if last.state == "unfinished":
        return Tag("Never finished", "warning")
    if last.failed:
        return Tag("Ended in failure", "error")
    if outline.failures:
        return Tag(f"Finished, with {counted(len(outline.failures), 'failure')}", "warning")
    if outline.unknown_outcomes or warnings:
        return Tag("Finished", "note")
    return Tag("Finished, and nothing failed", "good")


def _warnings(outline: Outline) -> dict[str, Step]:
    """What was wrong with a turn as a whole, such as a guard that cannot work, with the first turn that had it."""
    warnings: dict[str, Step] = {}
    for turn in outline.turns:
        for tag in tags_of(turn.span):
            if tag.tone == "warning" and tag.text != turn.span.state:
                warnings.setdefault(tag.text, turn.root)
    return warnings


def _anchor_of_first(steps: list[Step]) -> str:
    if not steps:
        return ""
    return steps[0].anchor


def _totals(outline: Outline, cost: Cost, costliest: list[Step], slowest: list[Step]) -> list[Total]:
    turns = outline.turns
    if not turns:
        return [Total("Time", duration(outline.longest)), Total("Spans", f"{len(outline.steps):,}")]

    marks = []
    if cost.is_estimate:
        marks.append("estimated")
    if cost.is_lower_bound:
        marks.append("or more")
    time = sum(turn.root.length for turn in turns)
    failed_calls = sum(step.kind == "call" for step in outline.failures)
    outcomes = f"{failed_calls:,} failed"
    if outline.unknown_outcomes:
        outcomes += f", {outline.unknown_outcomes:,} unknown"
    return [
        Total("Cost", str(cost) or "unknown", ", ".join(marks), anchor=_anchor_of_first(costliest)),
        Total("Time", duration(time), f"in {counted(len(turns), 'turn')}", anchor=_anchor_of_first(slowest)),
        Total("Tool calls", f"{sum(turn.calls for turn in turns):,}", outcomes),
        Total("Model calls", f"{sum(len(turn.model_calls) for turn in turns):,}", _misses(outline)),
        *_token_totals(outline),
    ]


def _token_totals(outline: Outline) -> list[Total]:
    turns = outline.turns
    read = sum(turn.tokens(names.INPUT_TOKENS) for turn in turns)
    if not read:
        return []
    cached = sum(turn.tokens(names.CACHE_READ_TOKENS) for turn in turns)
    written = short(sum(turn.tokens(names.OUTPUT_TOKENS) for turn in turns))
    if any(turn.span.attributes.get(names.LOWER_BOUND) or turn.span.state != "finished" for turn in turns):
        written = f"{written}+"
    return [Total("Tokens in", short(read), f"{100 * cached // read}% cached"), Total("Tokens out", written)]


def _misses(outline: Outline) -> str:
    if misses := sum(call.is_miss for turn in outline.turns for call in turn.model_calls):
        return f"{misses:,} missed the cache"
    return ""


def _notes(outline: Outline, rows: Rows, cost: Cost) -> list[str]:
    """What the reader must know to trust the figures."""
    notes = []
    if outline.is_imported:
        notes.append("Imported from the agent's log.")
    if cost.is_estimate:
        notes.append("A cost with ~ is an estimate.")
    if outline.has_inferred_times:
        notes.append("A time with ~ and a hollow bar has an inferred start.")
    if cost.is_lower_bound:
        notes.append("A figure with + is a lower bound.")
    if outline.turns and not outline.has_content:
        notes.append("No prompts, commands or outputs were recorded.")
    if rows.longest is not None:
        notes.append(f"To keep this page small, ordinary rows have only {rows.longest:,} characters of each text.")
    if not rows.has_all_attributes:
        notes.append("Only the rows that stand out have their raw attributes.")
    if rows.longest is not None or not rows.has_all_attributes:
        notes.append("“hookspan show --json” has everything.")
    return notes


def _failures(outline: Outline, rows: Rows) -> list[Failure]:
    """A turn's own failure comes first, and denials come last, since they are a guard doing its job."""
    failures: dict[object, Failure] = {}
    for step in sorted(outline.failures, key=lambda step: step.kind != "agent")[:_MOST_FAILURES]:
        row = rows.one(step)
        words = last_words(row.span)
        looks = row.label, row.subject, row.tags[0:1], words and words.shown
        key = repr(looks)
        if key in failures:
            failures[key].count += 1
        else:
            failures[key] = Failure(row, words)
    return sorted(failures.values(), key=lambda failure: names.TOOL_DENIED_BY in failure.row.span.attributes)


def _leads(store: SpanStore, outline: Outline, cost: Cost) -> list[Lead]:
    findings = findings_in(store, trace_ids=outline.trace_ids)
    wanted = {finding.span_id for finding in findings}
    steps = {(step.trace_id, step.place.span_id): step for step in outline.steps if step.place.span_id in wanted}
    leads = []
    for finding in findings:
        step = steps.get((finding.trace_id, finding.span_id))
        if step is None:  # It was stored while the page was being made.
            continue
        step.stands_out = True
        spent = []
        if finding.cost_usd:
            spent.append(str(Cost(finding.cost_usd, is_estimate=cost.is_estimate)))
        if finding.seconds:
            spent.append(duration(round(finding.seconds * 1e9)))
        leads.append(Lead(finding, step, ", ".join(spent)))
    return leads
