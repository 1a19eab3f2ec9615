"""The record of a compaction's model calls. These lines are a real CLI's, less the fields that are not read."""

import json

import pytest

from hookspan._json import SECOND
from hookspan.agents.claude.lookups import charges_of
from hookspan.agents.jsonl import time_of
from hookspan.events import Compacted

SENT = {"model": "claude-opus-4-6", "headerOnly": "ahead of storage", "from": {"runs": [], "edited": []}}
CAME = {"isAnswered": True, "stop_reason": "end_turn", "usage": {"input_tokens": 17233, "output_tokens": 21}}
LINES = [
    {
        "parentUuid": None,
        "attachment": {"type": "model_call", "source": "compact", "sent": SENT},
        "uuid": "18dd87fa",
        "timestamp": "2026-12-29T11:58:42.063Z",
    },
    {
        "parentUuid": "18dd87fa",
        "attachment": {"type": "model_call", "source": "compact", "came": CAME},
        "uuid": "d12b8984",
        "timestamp": "2026-12-29T11:58:42.075Z",
    },
]


@pytest.mark.parametrize(("began_after", "tokens"), [(-SECOND // 10, [17233]), (SECOND // 10, [])])
def test_a_request_that_names_no_agent_belongs_to_the_compaction_that_was_running(tmp_path, began_after, tokens):
    record = tmp_path / "session" / "subagents" / "model-calls" / "calls.jsonl.record"
    record.parent.mkdir(parents=True)
    record.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in LINES))
    started = time_of(LINES[0]) + began_after
    compaction = Compacted(id="compact:90ef0741", owner="", started=started, at=started + SECOND, agent_id="aefd3dbd")

    charges = charges_of(compaction, tmp_path / "session.jsonl") or {}

    assert [charge.usage.input_tokens for charge in charges.values()] == tokens
