"""The price of one call. Only the last test needs the binary, which is the witness for the list."""

import pytest
from claude_agent_sdk import ClaudeSDKClient

from hookspan.agents.claude.messages import usage_of
from hookspan.events import Usage
from hookspan.testing import Reply
from hookspan.turns.models import LISTINGS, key_of
from hookspan.turns.prices import Rate, price
from support import since_0_2_205

AT = 1_798_500_000 * 10**9
ARN = "arn:aws:bedrock:us-east-1:123456789012"


def cost(model, input_tokens=10_000, rate=None, is_sum=False, **served):
    usage = Usage(input_tokens=input_tokens, output_tokens=1000, **served)
    return price(model, usage, at=AT, rate=rate, is_sum=is_sum)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("claude-opus-5.5", "opus-5-5"),
        ("anthropic/Claude-Sonnet-4.5", "sonnet-4-5"),
        ("claude-opus-4.6-1m", "opus-4-6"),
        ("claude-opus-5-1m", "opus-5"),
        ("claude-sonnet-4-5[1m]", "sonnet-4-5"),
        ("claude-sonnet-4-0", "sonnet-4"),
        ("claude-sonnet-4@20250514", "sonnet-4"),
        ("claude-4-sonnet-20250514", "sonnet-4"),
        ("claude-3-5-sonnet-v2@20241022", "sonnet-3-5"),
        ("claude-3.7-sonnet", "sonnet-3-7"),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", "opus-4-1"),
        (f"{ARN}:inference-profile/eu.anthropic.claude-opus-4-6-v1", "opus-4-6"),
        ("our-own-7b[1m]", "our-own-7b"),
    ],
)
def test_each_spelling_names_its_model(name, key):
    assert key_of(name) == key


@pytest.mark.parametrize(
    ("model", "call", "dollars"),
    [
        ("claude-opus-4-6", {}, 0.075),
        ("claude-opus-4-6", {"speed": "fast"}, 0.45),
        ("claude-opus-4-6", {"speed": "fast", "inference_geo": "us", "web_searches": 2}, 0.515),
        ("claude-opus-4-6", {"inference_geo": "global"}, 0.075),
        ("claude-opus-4-6", {"service_tier": "batch"}, 0.0375),
        ("claude-opus-4-6", {"service_tier": "priority"}, 0.075),
        ("claude-opus-5.5", {}, 0.06),
        ("claude-haiku-5-5", {"input_tokens": 100_000}, 0.0105),
        ("claude-haiku-5-5", {"input_tokens": 150_000}, 0.0775),
        ("claude-haiku-5-5", {"input_tokens": 150_000, "is_sum": True}, 0.0155),
        ("claude-sonnet-4-5[1m]", {"input_tokens": 300_000}, 0.915),
        ("claude-sonnet-4-5@20250929", {}, 0.045),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, 0.045),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, 0.0495),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", {}, 0.0495),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", {"rate": Rate()}, 0.045),
        (f"{ARN}:inference-profile/eu.anthropic.claude-opus-4-6-v1", {}, 0.0825),
        (f"{ARN}:inference-profile/global.anthropic.claude-opus-4-6-v1", {}, 0.075),
        ("apac.anthropic.claude-sonnet-4-20250514-v1:0", {}, 0.045),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", {}, 0.225),
        ("us.anthropic.claude-3-haiku-20240307-v1:0", {}, 0.00375),
        ("gpt-5.5", {}, 0.08),
        ("gpt-5.5", {"service_tier": "priority"}, 0.2),
        ("gpt-5.5", {"service_tier": "flex"}, 0.04),
        ("gpt-5.5", {"input_tokens": 300_000}, 3.045),
        ("gpt-5.5", {"input_tokens": 300_000, "is_sum": True}, 1.53),
    ],
)
def test_a_call_has_its_price(model, call, dollars):
    assert cost(model, **call) == pytest.approx(dollars)


@pytest.mark.parametrize("model", ["our-own-7b", f"{ARN}:application-inference-profile/abc123", ""])
def test_a_model_that_nobody_lists_has_no_estimate(model):
    assert cost(model) is None


def name_of(key):
    """The API's name for a listed model."""
    family, _, version = key.partition("-")
    if version.startswith("3"):
        return f"claude-{version}-{family}-20250219"
    if version == "4":
        return f"claude-{key}-20250514"
    return f"claude-{key}"


@since_0_2_205("has other prices")
@pytest.mark.anyio
async def test_the_list_prices_are_the_binarys(stage):
    counts = {
        "input_tokens": 1009,
        "output_tokens": 503,
        "cache_read_input_tokens": 20_011,
        "cache_creation_input_tokens": 3001,
        "cache_creation": {"ephemeral_1h_input_tokens": 701, "ephemeral_5m_input_tokens": 2300},
        "server_tool_use": {"web_search_requests": 1},
    }
    calls = {
        "plain!": counts | {"service_tier": "batch"},
        "fast!": counts | {"speed": "fast", "inference_geo": "us"},
        "at the edge!": counts | {"input_tokens": 100_000 - 20_011 - 3001},
        "past the edge!": counts | {"input_tokens": 100_001 - 20_011 - 3001},
        "long!": counts | {"input_tokens": 300_000},
    }
    stage.model.script |= {prompt: [Reply("Done.", usage=usage)] for prompt, usage in calls.items()}
    others = ["claude-opus-5.5", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "a-local-model"]

    async def charged_for(client, prompt):
        await client.query(prompt)
        *_, result = [message async for message in client.receive_response()]
        return result.total_cost_usd

    # Without the second variable, the CLI swaps an old model for a new one.
    env = {"DISABLE_COMPACT": "1", "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1"}
    async with ClaudeSDKClient(stage.options(env=env, tools=[])) as client:
        for model in [*map(name_of, LISTINGS), *others]:
            await client.set_model(model)
            for prompt, usage in calls.items():
                ours = price(model, usage_of(usage), at=AT, rate=Rate())
                assert ours == pytest.approx(await charged_for(client, prompt)), (model, prompt)
                await charged_for(client, "/clear")
