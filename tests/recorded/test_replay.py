"""The pinned binary plays each scenario on its cassette. With `--record-mode=rewrite`, this records them."""

import json
import os
import re

import pytest

from hookspan.testing import ScriptedModel, assert_no_leaks
from recorded import payloads
from recorded.scenarios import EVENTS, SCENARIOS, answer_hook
from support import SDK, TOOLS, ask, hooks

FOLDER = payloads.CASSETTES / SDK
REAL_API = {name: os.environ[name] for name in ("HOOKSPAN_RECORD_URL", "HOOKSPAN_RECORD_API_KEY") if name in os.environ}
# Spelled out, so that this test does not merely repeat the allowlist.
DROPPED = {"background_tasks", "session_crons", "content"}
PATH_FIELD = re.compile(r"(.*_)?(path|cwd)")

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.vcr(ignore_hosts=["127.0.0.1"]),
    pytest.mark.parametrize("name", SCENARIOS),
]


@pytest.fixture
def upstream(name, monkeypatch):
    with ScriptedModel() as model:
        is_real = REAL_API and not SCENARIOS[name].always_scripted
        for variable, value in (REAL_API if is_real else {"HOOKSPAN_RECORD_URL": model.url}).items():
            monkeypatch.setenv(variable, value)
        yield model


@pytest.fixture
def vcr_cassette_dir(record_mode):
    if record_mode == "none" and SDK not in payloads.PINS["claude-agent-sdk"] and not FOLDER.exists():
        pytest.skip(f"claude-agent-sdk {SDK} is not pinned and has no cassettes; see `nox -s latest`")
    return str(FOLDER)


@pytest.fixture
def default_cassette_name(name):
    return name


async def test_the_binary_sends_the_recorded_payloads_and_spans_keep_what_they_should(
    name, upstream, traced_agent, record_mode
):
    scenario, root = SCENARIOS[name], traced_agent.workspace.parent
    script = {scenario.prompt: scenario.steps, **scenario.others}
    upstream.script = {marker: list(map(traced_agent._filled, steps)) for marker, steps in script.items()}
    live = payloads.normalised(await play(traced_agent, scenario), root)
    stored = FOLDER / f"{name}.hooks.json"
    if record_mode != "none":
        stored.write_text(json.dumps(live, indent=1) + "\n")
    else:
        assert upstream.requests == []
    recorded = json.loads(stored.read_text())
    assert live == recorded, f"{SDK} sent other payloads. If that is right, run `nox -s record -- {SDK}`."
    (run,) = traced_agent.runs
    traced = payloads.normalised([hook.input for hook in run.hooks if hook.input], root)
    assert traced == payloads.normalised(map(expected, recorded), root)
    assert_no_leaks(run.spans, [root])


async def play(agent, scenario):
    live = []

    async def note(payload, call_id, context):
        live.append(payload)
        return answer_hook(payload)

    def fired(event):
        return any(payload["hook_event_name"] == event for payload in live)

    for name, text in scenario.files.items():
        (agent.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (agent.workspace / name).write_text(text)
    options = {"allowed_tools": TOOLS, "setting_sources": []} | scenario.options(fired)
    async with agent.client(hooks=hooks(**dict.fromkeys(EVENTS, note)), **options) as client:
        await ask(client, scenario.prompt)
        if scenario.then:
            await scenario.then(client, agent.workspace, fired)
        return list(live)


def expected(payload):
    text = json.dumps({k: v for k, v in payload.items() if k not in DROPPED and not PATH_FIELD.fullmatch(k)})
    for label, scrubbed in ("<workspace>", "."), ("<dashed-workspace>", "<project>"), ("<home>/.claude", "<config>"):
        text = text.replace(label, scrubbed)
    return json.loads(text)
