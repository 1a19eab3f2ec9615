import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.metrics import NoOpMeter
from opentelemetry.sdk.trace import SpanProcessor

from hookspan import events as ev
from hookspan.privacy import Gate, Policy
from hookspan.tracker import Tracker
from support import Traces, failed

CLOSED = ev.Closed(at=10_000, outcome="unknown", failure=ev.Failure("closed", "closed"))


def call(id_, owner, at, fails):
    failure = ev.Failure("tool_error", f"error of {id_}") if fails else None
    return [
        ev.ToolStarted(id=id_, at=at, owner=owner, name="Bash", input={"command": id_}),
        ev.HookStarted(
            id=f"hook {id_}",
            at=at + 1,
            owner=owner,
            event="PreToolUse",
            callback=f"guard of {id_}",
            payload={},
            call_id=id_,
            guard=True,
        ),
        ev.HookEnded(id=f"hook {id_}", at=at + 2, decision="deny" if id_ == "denied" else None),
        ev.PermissionAsked(id=f"ask {id_}", at=at + 3, owner=owner, tool="Bash", call_id=id_),
        ev.PermissionAnswered(id=f"ask {id_}", at=at + 4, decision="allow"),
        ev.ToolEnded(id=id_, at=at + 5, outcome="error" if fails else "ok", result=f"result of {id_}", failure=failure),
    ]


RUN = [
    ev.TurnStarted(id="turn", at=1, session_id="session", prompt="go"),
    ev.TurnIdentified(id="turn", session_id="session", prompt_id="prompt"),
    ev.ModelRetried(at=2, owner="turn", attempt=1, status=529),
    ev.ModelAnswered(id="reply", at=3, owner="turn", started=2),
    *call("denied", "turn", 10, fails=True),
    *call("fine", "turn", 20, fails=False),
    ev.SubagentStarted(id="helper", at=22, owner="turn", call_id="fine"),
    *call("broken", "helper", 30, fails=True),
    ev.SubagentEnded(id="helper", at=40),
    ev.PromptJoined(id="turn", prompt="more"),
    ev.TurnEnded(id="turn", at=50, answer="done"),
]


class Counting(SpanProcessor):
    def __init__(self):
        self.started, self.ended = Counter(), Counter()

    def on_start(self, span, parent_context=None):
        self.started[span.context.span_id] += 1

    def on_end(self, span):
        self.ended[span.context.span_id] += 1


def track(events, policy=None):
    traces, counting = Traces(), Counting()
    traces.provider.add_span_processor(counting)
    tracker = Tracker(traces.app, NoOpMeter("none"), Gate(policy or Policy()), "bot")
    for event in events:
        tracker.handle(event)
    return tracker, traces, counting


@st.composite
def mishaps(draw):
    """The run with some events lost or repeated, and then slightly or wholly out of order."""
    events = [event for event in RUN for _ in range(draw(st.sampled_from([1, 1, 1, 0, 2])))]
    reach = draw(st.sampled_from([0, 3, 100]))
    keys = [index + draw(st.integers(0, reach)) for index in range(len(events))]
    return [event for _, event in sorted(zip(keys, events, strict=True), key=lambda pair: pair[0])]


@given(mishaps(), mishaps())
def test_any_order_of_events_ends_each_span_once_with_its_own_error(events, after_close):
    tracker, traces, counting = track([*events, CLOSED, *after_close])
    assert counting.started == counting.ended
    assert set(counting.ended.values()) <= {1}
    assert all(span.end_time >= span.start_time for span in traces.spans)
    calls = {span.attributes["gen_ai.tool.call.id"]: span for span in traces.all("execute_tool")}
    assert len(calls) == len(traces.all("execute_tool")) == len({e.id for e in events if isinstance(e, ev.ToolStarted)})
    for id_, span in calls.items():
        said = [span.status.description, *span.attributes.values()]
        assert set(re.findall(r" of (\w+)", str(said))) <= {id_}
        assert failed(span) or (id_ == "fine" and "gen_ai.tool.call.result" in span.attributes)
    assert [tracker.context_of(event.id) for event in RUN if hasattr(event, "id")].count(None) == len(RUN) - 1
    assert not any(vars(tracker._tree)[name] for name in ("open", "_ended", "_ended_agents"))


def test_the_run_in_order_gives_its_tree():
    _, traces, _ = track(RUN)
    assert [line for line in traces.tree() if "hook" not in line and "permission" not in line] == [
        "invoke_agent bot",
        "  chat",
        "  execute_tool Bash !denied",
        "  execute_tool Bash",
        "    invoke_agent subagent",
        "      execute_tool Bash !tool_error",
    ]


@pytest.mark.parametrize(
    ("tool", "outcome", "failure", "description"),
    [
        ("Bash", "error", ev.Failure("exit_code", "Exit code 1\nPRINTED", 1), "Exit code 1"),
        ("bash", "error", ev.Failure("exit_code", "Exit code -1\nPRINTED", -1), "Exit code -1"),
        ("Bash", "error", ev.Failure("timeout", "PRINTED\nCommand timed out"), None),
        ("Bash", "interrupted", ev.Failure("interrupted", "PRINTED"), None),
        ("exec_command", "error", ev.Failure("tool_error", "PRINTED"), None),
        ("Bash", "denied", ev.Failure("denied", "Not here."), "Not here."),
        ("Read", "error", ev.Failure("tool_error", "No such file."), "No such file."),
    ],
)
def test_what_a_command_printed_goes_with_tool_response_however_it_failed(tool, outcome, failure, description):
    events = [
        ev.TurnStarted(id="turn", at=1, session_id="session", prompt="go"),
        ev.ToolStarted(id="call", at=2, owner="turn", name=tool, input={}),
        ev.ToolEnded(id="call", at=3, outcome=outcome, result=failure.message, failure=failure),
    ]
    _, traces, _ = track(events, Policy(deny_fields=["tool_response"]))
    (span,) = traces.spans
    assert span.status.description == description
    assert "PRINTED" not in span.to_json()
