"""Turns events into OpenTelemetry spans and metrics. All three ways in end here. It has no I/O and no clock.

tracker     takes each event, and makes the spans of turns and subagents
chats       the spans of model calls and compactions
calls       the spans of tool calls
guards      the spans of hooks and permission requests, and what their answers mean
health      what goes wrong around an agent, such as a failure to connect
tree, nodes the open spans by id, and what is remembered of each
held        calls whose spans wait for the size of their results
content     the attributes that carry content, each through the gate
money       the attributes that carry tokens and cost
caller      `hookspan.context`, by which the application adds attributes
metrics     the instruments
labels      the labels on those
failures    counters that are exported at zero before they rise
"""

from .tracker import Tracker

__all__ = ["Tracker"]
