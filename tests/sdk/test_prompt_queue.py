"""Which prompt a turn takes, in orders that are hard to get from a real binary on cue. Times are in milliseconds."""

import pytest

from hookspan.agents.entries import PromptEntry
from hookspan.sdk.prompts import PromptQueue, QueuedPrompt

MS = 1_000_000


def prompt(text, at, **fields):
    return QueuedPrompt(text, at * MS, caller=None, **fields)


def queue_of(*prompts):
    queue = PromptQueue()
    for each in prompts:
        queue.add(each)
    return queue


def texts(prompts):
    return [each.task_id or each.text for each in prompts]


@pytest.mark.parametrize(
    ("news_at", "free_since", "first"),
    [
        pytest.param(900, 0, "task", id="news just before the prompt"),
        pytest.param(100, 0, "go", id="old news, which wakes nothing"),
        pytest.param(100, 900, "task", id="news that waited for the previous turn"),
        pytest.param(1100, 0, "go", id="news after the prompt"),
    ],
)
def test_with_no_other_evidence_the_times_decide_between_news_and_a_prompt(news_at, free_since, first):
    queue = queue_of(prompt("", news_at, task_id="task"), prompt("go", 1000))
    assert texts(queue.start_turn(free_since=free_since * MS, text=None, origin=None)) == [first]


def test_prompts_that_had_to_queue_are_merged_but_a_command_is_not():
    queue = queue_of(prompt("one", 1), prompt("two", 2), prompt("/compact", 3))
    assert texts(queue.start_turn(free_since=9 * MS, text=None, origin=None)) == ["one", "two"]
    assert texts(queue.waiting) == ["/compact"]


def test_the_text_that_the_cli_shows_beats_the_times():
    queue = queue_of(prompt("one", 1), prompt("two", 2), prompt("three", 3))
    assert texts(queue.start_turn(free_since=9 * MS, text="one\ntwo", origin=None)) == ["one", "two"]


def test_a_prompt_that_never_reached_the_cli_begins_no_turn():
    lost = prompt("lost", 1)
    queue = queue_of(lost, prompt("sent", 2))
    queue.withdraw(lost)
    assert texts(queue.start_turn(free_since=0, text=None, origin=None)) == ["sent"]


@pytest.mark.parametrize(
    ("logged", "uuids", "joined"),
    [
        pytest.param(None, None, ["guessed"], id="no evidence"),
        pytest.param([PromptEntry(3 * MS, "other")], None, ["other"], id="the transcript"),
        pytest.param([PromptEntry(3 * MS, "other")], ["u1"], ["guessed"], id="the result's own list"),
    ],
)
def test_a_guess_at_which_prompts_joined_a_turn_is_corrected(logged, uuids, joined):
    queue = queue_of(prompt("other", 2, uuid="u2"))
    assert texts(queue.correct(guessed=[prompt("guessed", 1, uuid="u1")], logged=logged, uuids=uuids)) == joined
    assert sorted(joined + texts(queue.waiting)) == ["guessed", "other"]
