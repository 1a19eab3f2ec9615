"""Traces as one HTML page, which begins with what happened and then reads as a conversation.

The spans are read twice, so that a long session need not fit in memory: once for the outline and the totals, and again
as each row is written.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...store.spans import SpanStore
from ..templating import render
from .chart import chart_of
from .outline import Outline
from .rows import Rows
from .summary import summary_of


def page(store: SpanStore, trace_ids: Sequence[str]) -> Iterator[str]:
    """The page in pieces."""
    outline = Outline(store, trace_ids)
    rows = Rows(store, outline)
    summary = summary_of(store, outline, rows)  # Before any row is written, since it marks those that it links to.
    return render(
        "trace.html",
        script="trace.js",
        outline=outline,
        rows=rows,
        summary=summary,
        chart=chart_of(outline.turns),
    )
