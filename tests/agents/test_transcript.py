"""Which lines of a transcript are prompts."""

from history.logs import at, prompt, reply, write
from hookspan.agents.claude.transcript import Transcript
from hookspan.agents.entries import PromptEntry
from hookspan.agents.jsonl import time_of
from hookspan.events import INTERRUPTED


def queued(seconds, text):
    return {"type": "attachment", "timestamp": at(seconds), "attachment": {"type": "queued_command", "prompt": text}}


def test_a_prompt_that_was_queued_long_ago_counts_where_it_was_taken_in(tmp_path):
    earlier_turn = prompt(1, "First."), queued(2, "Taken at once."), reply(4, 1)
    log = write(tmp_path / "s1.jsonl", *earlier_turn, prompt(20, "Second."), queued(3, "Taken late."), reply(21, 1))
    entries = Transcript(log, since=time_of({"timestamp": at(10)})).read()
    assert [entry.text for entry in entries if isinstance(entry, PromptEntry)] == ["Second.", "Taken late."]


def test_a_prompt_that_quotes_the_notice_of_an_interrupt_is_a_prompt(tmp_path):
    question = "[Request interrupted by user] Why did it say that?"
    log = write(tmp_path / "s1.jsonl", prompt(1, question), prompt(2, "[Request interrupted by user]"))
    asked, notice = Transcript(log, since=0).read()
    assert (asked.text, notice.failure) == (question, INTERRUPTED)
