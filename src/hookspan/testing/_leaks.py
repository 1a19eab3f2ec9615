"""`assert_no_leaks`, with which users' tests check that a made-up secret reached no span."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


def assert_no_leaks(spans: Iterable[ReadableSpan], canaries: Iterable[str | os.PathLike[str]]) -> None:
    """Fails if a canary is anywhere in the spans.

    It searches each span's name, status, attributes, events, links and resource. It finds a canary as it is,
    JSON-escaped, URL-encoded and, for a path, with dashes as in the names of Claude Code's project folders.

    Args:
        spans: The finished spans, such as a run's `spans`.
        canaries: The texts or paths that must not appear.

    Raises:
        AssertionError: A canary was found, and the message says where. Or there are no spans, so that the check would
            prove nothing.
        ValueError: There are no canaries, or one is empty.
    """
    __tracebackhide__ = True
    if isinstance(canaries, (str, os.PathLike)):
        canaries = [canaries]
    wanted = [os.fspath(canary) for canary in canaries]
    if not wanted or not all(wanted):
        raise ValueError("assert_no_leaks needs at least one canary, and none may be empty.")
    checked = list(spans)
    if not checked:
        raise AssertionError("There are no spans to check.")

    spellings = {canary: _spellings(canary) for canary in wanted}
    leaks: list[str] = []
    for span in checked:
        leaks += _leaks_in(span, spellings)
    if leaks:
        raise AssertionError("\n".join(dict.fromkeys(leaks)))


def _leaks_in(span: ReadableSpan, spellings: Mapping[str, set[str]]) -> Iterator[str]:
    for where, text in _strings(span):
        for canary, forms in spellings.items():
            if any(form in text for form in forms):
                yield f"{canary!r} is in {where} of the span {span.name!r}"


def _spellings(canary: str) -> set[str]:
    """The forms in which a canary could turn up."""
    forms = {canary, quote(canary), quote(canary, safe="")}
    for _ in range(2):  # JSON text inside a JSON attribute is escaped twice.
        forms |= {json.dumps(form, ensure_ascii=ascii_)[1:-1] for form in forms for ascii_ in (True, False)}
    is_path = re.search(r"\w[/\\]\w", canary)
    if is_path:
        forms.add(re.sub("[^A-Za-z0-9]", "-", canary))
    return forms


def _strings(span: ReadableSpan) -> Iterator[tuple[str, str]]:
    """Every key and value of the span as text, each after a description of its place."""
    places: list[tuple[str, object]] = [("the name", span.name), ("the status", span.status.description)]
    places += [(f"the attribute {name}", (name, value)) for name, value in (span.attributes or {}).items()]
    places += [(f"the event {event.name}", (event.name, event.attributes)) for event in span.events]
    places += [("a link", link.attributes) for link in span.links]
    places += [("the resource", span.resource.attributes)]
    while places:
        where, value = places.pop()
        if isinstance(value, Mapping):
            places += [(where, item) for item in value.items()]
        elif isinstance(value, (list, tuple)):
            places += [(where, item) for item in value]
        elif value is not None:
            yield where, str(value)
