import os

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, get_current_span

from hookspan import Policy, ScrubbingSpanExporter
from hookspan.testing import assert_no_leaks
from support import hooks

TOKEN = "ghp_" + "Canary12" * 5


def exported(policy=None):
    """One span with the secret in every place, as made and as scrubbed."""
    text = f"{os.getcwd()}/a {TOKEN} ORD-1"
    raw, scrubbed = InMemorySpanExporter(), InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"process.command": text}))
    for exporter in raw, ScrubbingSpanExporter(scrubbed, policy):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("other")
    attributes = {"input.value": text, "list": [text], text: 1, "db.password": "hunter2", "rows": 3}
    links = [Link(tracer.start_span("earlier").get_span_context(), {"why": text})]
    with pytest.raises(OSError), tracer.start_as_current_span(text, attributes=attributes, links=links):
        raise OSError(text)
    return raw.get_finished_spans()[0], scrubbed.get_finished_spans()[0]


def test_every_string_of_a_foreign_span_is_scrubbed_and_the_rest_is_kept():
    raw, span = exported(Policy(redact=[r"ORD-\d"]))
    assert_no_leaks([span], [os.getcwd(), TOKEN, "ORD-1", "hunter2"])
    assert (span.name, span.attributes["rows"]) == ("./a [redacted] [redacted]", 3)
    assert [(s.context, s.start_time, s.end_time, s.status.status_code, s.links[0].context) for s in (raw, span)].count(
        (raw.context, raw.start_time, raw.end_time, raw.status.status_code, raw.links[0].context)
    ) == 2


def test_without_content_the_known_content_goes():
    _, span = exported(Policy(content=False))
    assert ("input.value" in span.attributes, span.status.description) == (False, None)
    assert "exception.message" not in span.events[0].attributes


def test_assert_no_leaks_names_every_place_and_refuses_to_prove_nothing():
    raw, _ = exported()
    with pytest.raises(AssertionError) as failure:
        assert_no_leaks([raw], [TOKEN])
    places = "the name", "the status", "the attribute list", "the event exception", "a link", "the resource"
    assert [place for place in places if f"is in {place} of" not in str(failure.value)] == []
    with pytest.raises(AssertionError, match="no spans"):
        assert_no_leaks([], [TOKEN])


@pytest.mark.anyio
async def test_what_a_callback_sets_on_our_own_span_is_scrubbed(stage):
    async def note(payload, call_id, context):
        get_current_span().set_attribute("gen_ai.tool.call.result", f"It is {TOKEN}")
        return {}

    scrubbed = InMemorySpanExporter()
    stage.provider.add_span_processor(SimpleSpanProcessor(ScrubbingSpanExporter(scrubbed)))
    await stage.play(hooks=hooks(Stop=note))
    (hook,) = [span for span in scrubbed.get_finished_spans() if span.name == "hook Stop note"]
    assert hook.attributes["gen_ai.tool.call.result"] == "It is [redacted]"
