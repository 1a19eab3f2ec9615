"""Cache misses, the sizes of results and repeats, on the real binary."""

import pytest

from hookspan.testing import Reply
from support import bash, since_0_2_205

pytestmark = [pytest.mark.anyio, since_0_2_205("may write its final counts too late")]


def usage(read, written):
    return {
        "input_tokens": 3,
        "output_tokens": 50,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }


async def test_a_lost_cache_a_large_result_and_a_loop_are_on_their_spans(stage):
    await stage.play(
        Reply(bash("exit 3", id="first"), usage=usage(read=0, written=20_000)),
        Reply(bash("exit 3", id="second"), usage=usage(read=20_000, written=5_050)),
        Reply("I give up.", usage=usage(read=0, written=25_200)),
    )

    chats = [chat.attributes for chat in stage.all("chat")]
    assert [chat.get("hookspan.cache.missed_tokens") for chat in chats] == [None, None, 25_050]
    assert chats[2]["hookspan.cache.miss_reason"] == "unknown"
    assert chats[2]["hookspan.cache.miss_inferred"] is True
    assert 0 < chats[2]["hookspan.cache.miss_cost.usd"] < chats[2]["hookspan.chat.cost.usd"]

    calls = [stage.call(id).attributes for id in ("first", "second")]
    assert [call["hookspan.tool.result_tokens"] for call in calls] == [5_000, 100]
    assert [call.get("hookspan.tool.repeats") for call in calls] == [None, 2]
