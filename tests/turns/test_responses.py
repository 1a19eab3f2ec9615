"""Which response a block belongs to, behind a gateway that gives them all one id."""

from hookspan.agents.entries import Block
from hookspan.events import Usage
from hookspan.turns.responses import Response, ResponseIndex


def block(at, input_tokens, is_final):
    return Block("msg", at, uuid=f"block {at}", usage=Usage(input_tokens, 1), is_final=is_final)


def index_with(first):
    index = ResponseIndex()
    response = Response(id="msg", ended=first.at)
    index.add(response)
    response.add(first)
    return index, response


def test_a_whole_response_with_another_count_is_a_new_one():
    """After a cut stream the CLI asks again without streaming, so the first block of the answer is final."""
    index, _ = index_with(block(at=5, input_tokens=100, is_final=False))
    assert index.find(block(at=9, input_tokens=140, is_final=True)) is None


def test_an_earlier_block_that_comes_late_may_have_a_larger_final_count():
    index, response = index_with(block(at=5, input_tokens=100, is_final=False))
    assert index.find(block(at=4, input_tokens=140, is_final=True)) is response
