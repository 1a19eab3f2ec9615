"""Tells a trace's errors from the spans that only repeat one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .. import _names as names
from .spans import Outline, StoredSpan

_AGENT = "invoke_agent"
_CALL = "execute_tool"
_OUR_KINDS = (_AGENT, _CALL, "chat", "hook", "permission", names.CONNECT_SPAN)


def distinct_errors(failed: Iterable[StoredSpan], outline: Mapping[str, Outline]) -> list[StoredSpan]:
    """One of the `failed` spans for each thing that went wrong. `outline` has all of the trace's spans, by id."""
    errors = {span.span_id: span for span in failed if not span.has_unknown_outcome}
    errors = {id_: span for id_, span in errors.items() if not _is_detail(span, errors, outline)}
    passed_on = set()
    for span in errors.values():
        parent = errors.get(span.parent_id or "")
        if parent and _is_passed_on(span, parent):
            passed_on.add(parent.span_id)
    return [span for id_, span in errors.items() if id_ not in passed_on]


def _is_detail(span: StoredSpan, errors: Mapping[str, StoredSpan], outline: Mapping[str, Outline]) -> bool:
    """Whether this is a span of the app or a library, such as mcp's, inside work that is counted as failed."""
    if _is_ours(span):
        return False
    above = outline.get(span.parent_id or "")
    for _ in outline:  # Bounded, since the parents in a damaged trace could form a circle.
        if above is None:
            break
        if error := errors.get(above.span_id):
            # An agent does many things, so its own failure says nothing about any one of them.
            return not (_is_ours(error) and _kind(error.name) == _AGENT)
        if _kind(above.name) in _OUR_KINDS:
            break
        above = outline.get(above.parent_id or "")
    return False


def _is_passed_on(child: StoredSpan, parent: StoredSpan) -> bool:
    """Whether `parent` failed because `child` did, as a call does with its subagent, or a turn with its model."""
    if child.is_turn:
        return False  # Each turn has a count of its own.
    if _kind(child.name) == _AGENT and _kind(parent.name) == _CALL:
        return True
    if _kind(child.name) == "chat" and parent.attributes.get(names.ERROR_TYPE) == "subagent_failed":
        return True
    error_type = child.attributes.get(names.ERROR_TYPE)
    return error_type is not None and error_type == parent.attributes.get(names.ERROR_TYPE)


def _is_ours(span: StoredSpan) -> bool:
    """The name alone does not tell, since other libraries follow the same conventions."""
    if _kind(span.name) == _AGENT and names.AGENT_ID in span.attributes:
        return True  # A subagent whose first request failed has no cost, and may have no other attribute of ours.
    return _kind(span.name) in _OUR_KINDS and any(name.startswith("hookspan.") for name in span.attributes)


def _kind(name: str) -> str:
    return name.partition(" ")[0]
