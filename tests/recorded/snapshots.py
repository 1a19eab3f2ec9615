"""A trace as text that can be read, compared and committed."""

import json
import re
from pathlib import Path

from recorded.payloads import template

FOLDER = Path(__file__).with_name("snapshots")
LONG_FRACTION = re.compile(r"\d+\.\d{11,}(e-\d+)?")
LINE_IN_A_STACK = re.compile(r", line \d+, in ")  # It moves whenever the app is edited.
# The frames above an in-process tool go with the versions of the SDK and of mcp.
FRAME_OF_A_SERVER = re.compile(r'  File \\"(__init__|server)\.py\\", line N, in \w+\\n')


def in_tree_order(spans):
    """Each span with its depth. The order does not depend on ids, which the client draws at random."""
    ids = {span.span_id for span in spans}
    children = {}
    for span in sorted(spans, key=_sort_key):
        parent_id = span.parent_id if span.parent_id in ids else None
        children.setdefault(parent_id, []).append(span)

    def below(parent_id, depth):
        for span in children.get(parent_id, []):
            yield depth, span
            yield from below(span.span_id, depth + 1)

    return list(below(None, 0))


def snapshot_of(spans, recording):
    """A span stands indented under its parent. Times are milliseconds since the app began."""
    ordered = in_tree_order(spans)
    names = {span.span_id: span.name for span in spans}
    lines = []
    for depth, span in ordered:
        indent = "    " * depth
        lines.append(f"{indent}{span.name}  [{_time(span.start, recording)} to {_time(span.end, recording)}]")
        lines += [f"{indent}  | {detail}" for detail in _details(span, names, recording)]
    return template("".join(f"{line}\n" for line in lines), recording.root)


def _details(span, names, recording):
    if span.parent_id and span.parent_id not in names:
        yield "its parent is missing"
    if span.process:
        yield "it was never ended"
    if span.failed:
        yield f"failed: {json.dumps(span.description)}"
    yield from _attributes(span.attributes)
    for event in span.events:
        yield f"event {event['name']} at {_time(event['time'], recording)}"
        yield from (f"  {line}" for line in _attributes(event["attributes"]))
    for link in span.links:
        yield f"link to {names.get(link['span_id'], 'a span that is missing')}"


def _attributes(attributes):
    for name, value in sorted(attributes.items()):
        is_json = isinstance(value, str) and value.startswith(("{", "[")) and value.isprintable()
        text = value if is_json else json.dumps(value)
        text = LINE_IN_A_STACK.sub(", line N, in ", text)
        text = FRAME_OF_A_SERVER.sub("", text)
        yield f"{name} = {LONG_FRACTION.sub(_rounded, text)}"


def _rounded(number):
    """The order of a sum, or the version of Python, changes an amount's last digits."""
    return str(round(float(number[0]), 10))


def _time(moment, recording):
    return f"{(moment - recording.began) / 1e6:.1f}"


def _sort_key(span):
    return span.start, -span.end, span.name, json.dumps(span.attributes, sort_keys=True)
