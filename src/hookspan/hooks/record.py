"""What a hook leaves in the spool, in today's format and in earlier ones."""

from .._fields import Fields
from .._json import Json, count, mapping, mappings, nanoseconds, string
from ..agents.hook_event import HookEvent, digest_of, origin_of

FORMAT = 2


class Record(Fields):
    """An event whose text has passed the gate, and what a flush needs to gate the agent's log in the same way."""

    agent: str = ""
    event: HookEvent = HookEvent()
    policy: Json = {}  # noqa: RUF012 - The one that the hook applied.
    secrets: int = 0  # A digest of those in the hook's environment.
    # These are about the session, and are found out as it starts.
    project: str | None = None
    added: list[str] = []  # noqa: RUF012 - Folders from `--add-dir` and settings.
    post_matchers: list[str] = []  # noqa: RUF012 - Those of other PostToolUse hooks, which may mask an output.
    pid: int | None = None  # The agent's, if its process was found.
    pid_started: float | None = None
    resource: str | None = None  # As in `OTEL_RESOURCE_ATTRIBUTES`.

    def with_event(self, event: HookEvent) -> "Record":
        """A record of the same session and policy, for an event that we have made ourselves."""
        record = Record(**vars(self))
        record.event = event
        return record

    def as_json(self) -> Json:
        return {"format": FORMAT, **vars(self), "event": vars(self.event)}


def record_of(stored: Json) -> Record:
    """Reads a record of any released format. A damaged one may raise, and the caller then sets it aside."""
    if stored["format"] == 1:
        return _from_format_1(stored)
    record = Record(event=HookEvent(**stored["event"]))
    record.update(**stored)
    return record


def _from_format_1(stored: Json) -> Record:
    """Reads format 1. That had no facts from before the gate, so they are worked out from what passed it."""
    local = stored["local"]
    event = HookEvent(**stored)
    event.update(
        kind=stored["event"],
        cwd=local.get("cwd"),
        log=local.get("transcript_path"),
        traceparent=local.get("traceparent"),
        duration=nanoseconds(stored.get("duration_ms")),
        batch=[id_ for call in mappings(stored.get("tool_calls")) if (id_ := string(call.get("tool_use_id")))],
        response_id=stored.get("message_id"),
        finish_reason=stored.get("finish"),
        digest=digest_of(event.prompt or event.tool_input),
    )
    if not event.stamp:  # An event with a stamp is from an agent that gives no id.
        event.update(call_id=stored.get("tool_use_id"))
    event.origin, event.task_id = origin_of(event.prompt or "")
    if stored.get("is_interrupt"):
        event.outcome = "interrupted"
    elif event.kind == "PostToolUse" and not event.outcome:
        event.outcome = "ok"
    elif event.kind == "PostToolUseFailure" and not event.outcome:
        event.outcome = "error"
    if "output" in stored:
        event.tokens = [count(stored.get(name)) or 0 for name in ("input", "output", "cache_read", "cache_write")]

    pid, pid_started = local.get("process") or (None, None)
    record = Record(agent=stored["agent"], event=event, policy=mapping(stored["policy"]))
    record.update(**local, pid=pid, pid_started=pid_started)
    return record
