"""Traces as one HTML page. It has no script, and its own policy forbids it to fetch anything."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone

from .. import _names as names
from ..store.spans import StoredSpan
from . import describe
from .describe import Tree
from .text import duration, lines_of, plain

_KINDS = ("invoke_agent", "chat", "execute_tool", "hook", "permission")
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hookspan trace</title>
<style>
:root { color-scheme: light dark; --faint: #8882; --dim: #808890; --error: #e5484d; --warning: #c77700 }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.1rem; margin: 2rem 0 0 }
pre, code, dt { font: 12.5px/1.45 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere }
.said { font: inherit; background: var(--faint); padding: .5rem .8rem; border-radius: 6px }
.dim, dt, summary code { color: var(--dim) }
details { border-top: 1px solid var(--faint); border-left: 3px solid transparent }
details.error { border-left-color: var(--error); background: #e5484d12 }
details.warning { border-left-color: var(--warning); background: #ffb22426 }
summary { display: grid; grid-template-columns: 44% 5rem 1fr 12.5rem; gap: 0 .8rem; padding: 2px 6px; cursor: pointer }
summary:hover { background: var(--faint) }
summary > *, summary code { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.number { text-align: right; font-variant-numeric: tabular-nums; font-size: 12.5px }
.remark { grid-column: 1 / -1; font-size: 13px }
.remark.error { color: var(--error) }
.remark.warning { color: var(--warning); font-weight: 600 }
.bar { display: block; height: 10px; margin-top: 5px; min-width: 2px; border-radius: 2px; background: #12a594 }
.invoke_agent { background: #8e4ec6 } .chat { background: #3e63dd } .execute_tool { background: #30a46c }
.hook, .permission { background: #d6a000 } details.error .bar { background: var(--error) }
.bar.unknown { background: var(--dim) }
dl { display: grid; grid-template-columns: 22rem 1fr; gap: 2px 1rem; margin: .5rem 1.5rem }
dd, dd pre { margin: 0; min-width: 0 }
</style>
"""


def page(traces: Iterable[tuple[str, Tree]]) -> Iterator[str]:
    """In pieces, and in ASCII, which no encoding of the output can spoil."""
    yield _HEAD
    for trace_id, tree in traces:
        turns = tree.turns()
        about = [
            f"{datetime.fromtimestamp(tree.start / 1e9, timezone.utc):%Y-%m-%d %H:%M:%S} UTC",
            duration(tree.length),
        ]
        yield f'<h1>Trace {_line(trace_id)}</h1>\n<p class="dim">{", ".join(about)}</p>\n'
        yield from _said(turns, names.INPUT_VALUE)
        yield from (_row(tree, len(branch) // 3, span) for branch, _, span in tree.rows())
        yield from _said(turns, names.OUTPUT_VALUE)
    yield "</html>\n"


def _said(turns: list[StoredSpan], name: str) -> Iterator[str]:
    return (f'<pre class="said">{_block(turn.attributes[name])}</pre>\n' for turn in turns if name in turn.attributes)


def _row(tree: Tree, depth: int, span: StoredSpan) -> str:
    remarks = list(describe.remarks(span))
    mark = next((kind for kind in ("warning", "error") if kind in dict(remarks).values()), "")
    kind = next((kind for kind in _KINDS if span.name.startswith(kind)), "")
    if span.has_unknown_outcome:
        kind = "unknown"
    indent = f'style="padding-left: {depth * 1.2:.1f}rem"'
    left = min(99.5, 100 * (span.start - tree.start) / tree.length)
    bar = f"margin-left: {left:.2f}%; width: {100 * (span.end - span.start) / tree.length:.2f}%"
    facts = [*([("status", span.description)] if span.description else []), *describe.details(span)]
    return (
        f'<details class="{mark}"><summary>'
        f"<span {indent}>{_line(span.name)} <code>{_line(describe.what_it_did(span)[:300])}</code></span>"
        f'<span class="number">{duration(span.end - span.start)}</span>'
        f'<span><span class="bar {kind}" style="{bar}"></span></span>'
        f'<span class="number dim">{_line(describe.spent(span))}</span>'
        + "".join(f'<span class="remark {kind}" {indent}>{_line(text[:300])}</span>' for text, kind in remarks)
        + "</summary><dl>"
        + "".join(f"<dt>{_line(name)}</dt><dd><pre>{_block(value)}</pre></dd>" for name, value in facts)
        + "</dl></details>\n"
    )


def _line(value: object) -> str:
    return _escaped(plain(value))


def _block(value: object) -> str:
    return _escaped("\n".join(lines_of(value)))


def _escaped(text: str) -> str:
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()
