"""The labels of metrics: our own, and those of the application's attributes that it names in `metric_attributes`."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _names as names
from .._faults import warn_once
from ..events import Failure
from ..privacy import Gate
from .caller import Value
from .failures import Labels
from .nodes import Node, known

TOKEN_TYPE = "gen_ai.token.type"
CACHE_OPERATION = "hookspan.cache.operation"
MCP_SERVER = "hookspan.mcp.server"
OTHER = "_OTHER"  # OpenTelemetry's word for a value that does not get a series of its own.

# The labels that the metrics have already, and that an application's attribute may therefore not be named like.

_OURS = (
    names.AGENT_NAME,
    names.CACHE_MISS_REASON,
    names.ERROR_TYPE,
    names.HOOK_CALLBACK,
    names.HOOK_EVENT,
    names.HOOK_OUTCOME,
    names.OPERATION,
    names.PROVIDER,
    names.REQUEST_MODEL,
    names.RESPONSE_MODEL,
    names.TOOL_NAME,
    CACHE_OPERATION,
    MCP_SERVER,
    TOKEN_TYPE,
    "le",  # A histogram's bucket, in Prometheus.
)
_MOST_VALUES = 100
_MOST_CHARACTERS = 128

_lock = threading.Lock()
_values: defaultdict[str, set[object]] = defaultdict(set)  # Of each attribute, among all the clients of the process.


def labels_of(node: Node, failure: Failure | None, more: Mapping[str, Any] | None = None) -> Labels:
    """The labels for a measurement of `node`: the application's, the agent's name, `more` and the type of error."""
    agent = node.scope.attributes.get(names.AGENT_NAME)
    labels = {**node.scope.labels, names.AGENT_NAME: agent, **(more or {})}
    if failure:
        labels[names.ERROR_TYPE] = failure.type
    if None in labels.values():
        return known(labels)
    return labels


def checked_names(wanted: Sequence[str]) -> tuple[str, ...]:
    """A copy of `metric_attributes`, or an error that names the one that cannot be a label."""
    for name in wanted:
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"metric_attributes must hold the names of attributes, not {name!r}.")
    wanted = tuple(dict.fromkeys(wanted))

    taken = {_in_prometheus(label): label for label in _OURS}
    for name in wanted:
        clash = taken.get(_in_prometheus(name))
        if clash:
            raise ValueError(f"metric_attributes cannot have {name!r}: the metrics already have the label {clash!r}.")
        taken[_in_prometheus(name)] = name
    return wanted


def app_labels(gate: Gate, wanted: Sequence[str], attributes: Mapping[str, Value]) -> Labels:
    """Those of the application's `attributes` that are `wanted`, gated and capped."""
    labels = {}
    for name in wanted:
        if name not in attributes:
            continue
        key = gate.label(name)
        value = gate.attribute(name, attributes[name])
        if key and value is not None:
            labels[key] = _capped(key, _as_label(value))
    return labels


def _as_label(value: object) -> str | bool | int | float:
    """An attribute's value as a label's, which cannot be a list and should not be long."""
    if isinstance(value, (bool, int, float)):
        return value
    if isinstance(value, tuple):
        value = ",".join(map(str, value))
    return str(value)[:_MOST_CHARACTERS]


def _capped(name: str, value: str | bool | int | float) -> str | bool | int | float:
    """The value, or `OTHER` if the attribute has had too many.

    Each value makes new series, which stay in memory and in the backend, so only the first ones get their own.
    """
    with _lock:
        seen = _values[name]
        if value in seen or len(seen) < _MOST_VALUES:
            seen.add(value)
            return value
    warn_once(f"The metric attribute {name!r} has had {_MOST_VALUES} values. New ones are counted as {OTHER!r}.")
    return OTHER


def _in_prometheus(label: str) -> str:
    """A label's name as Prometheus sees it. There, `error.type` and `error_type` are one label."""
    return re.sub(r"[\W_]+", "_", label)
