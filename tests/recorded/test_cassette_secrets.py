"""A cassette is committed, so recording refuses one that has a secret in it."""

import os
import subprocess
import sys

import pytest
import yaml

from hookspan.testing import ScriptedModel
from hookspan.testing._sandbox import DUMMY_KEY
from hookspan.testing._secrets import SecretSearch
from recorded.payloads import ROOT
from support import bash

TOKEN = "ghp_" + "u8Jk2LmQ9xZt4RvB7nWc1YdE5sHa3PfG6oTi"
CARD = "4111111111111111"
TESTS = f"""
import pytest

pytestmark = pytest.mark.vcr

def test_prompt(traced_agent):
    traced_agent.run("Hello")
    traced_agent.run("Leak {TOKEN}")

def test_first_prompt(traced_agent):
    traced_agent.run("Hello with {TOKEN}")

def test_given(traced_agent):
    traced_agent.run("Repeat", env={{"SHOP_PASSWORD": "plum-orchard-77"}})

@pytest.mark.allow_secrets("{TOKEN}")
def test_allowed(traced_agent):
    traced_agent.run("Hello with {TOKEN}")
"""


def call(**given):
    return {"content": [{"type": "tool_use", "id": "toolu_01A09q90qw90lq917835lq9X", "name": "Pay", "input": given}]}


@pytest.mark.parametrize(
    ("answer", "place"),
    [
        ({"content": [{"type": "thinking", "thinking": f"So\nit is {TOKEN}"}]}, "content[0].thinking, line 2"),
        (call(password="hunter2hunter2"), "content[0].input.password, line 1"),
        (call(data=[int(CARD)]), "content[0].input.data[0], line 1"),
        (call(content="x\n" * 50_000 + TOKEN), "content[0].input.content, line 50001"),
        (call(**{TOKEN: 1}), "content[0].input.[redacted]"),
        ({"error": {"message": f"Bad {TOKEN}"}}, "error.message, line 1"),
    ],
)
def test_a_secret_is_found_and_placed_unless_it_is_allowed(answer, place):
    assert list(SecretSearch().in_answer(answer)) == [place]
    assert list(SecretSearch(["sk-another"]).in_answer(answer)) == [place]
    assert list(SecretSearch([TOKEN, CARD, "hunter2hunter2"]).in_answer(answer)) == []


def test_ids_signatures_and_the_sandboxs_key_are_no_secrets():
    thinking = {"type": "thinking", "thinking": f"ANTHROPIC_API_KEY={DUMMY_KEY}", "signature": TOKEN[4:] * 3}
    answers = [{"id": "msg_01XFDUDYJgAACzvnptvVoYEL", "content": [thinking]}, call(token="[redacted]")]
    for file in ROOT.glob("examples/**/*.agent.yaml"):
        answers += [reply["message"] for run in yaml.safe_load(file.read_text())["runs"] for reply in run["replies"]]
    assert len(answers) > 2
    assert [place for answer in answers for place in SecretSearch().in_answer(answer)] == []


def test_a_secret_that_the_prompts_cut_goes_through_is_found():
    prompt = f"Please use {TOKEN}"
    assert [SecretSearch().in_prompt(prompt, kept) for kept in (11, 25, 300)] == [False, True, True]
    assert [SecretSearch([TOKEN]).in_prompt(prompt, kept) for kept in (11, 25, 300)] == [False] * 3


@pytest.mark.binary
def test_a_refused_recording_says_where_and_leaves_the_folder_as_it_was(tmp_path):
    def run(*arguments, **env):
        command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-p", "no:cacheprovider", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True).stdout

    (tmp_path / "test_it.py").write_text(TESTS)
    older = tmp_path / "cassettes" / "test_it" / "test_prompt.agent.yaml"
    older.parent.mkdir(parents=True)
    older.write_text("An older one")
    with ScriptedModel({"Hello": [], "Leak": [bash(f"echo {TOKEN}")], "Repeat": ["It is plum-orchard-77."]}) as model:
        output = run("--record-mode=rewrite", HOOKSPAN_RECORD_URL=model.url)

    said = "3 failed, 1 passed", "run 2 has a secret", "content[0].input.command", "the prompt that reply 1 answers"
    assert [each for each in said if each not in output] == [], output
    assert TOKEN not in output
    assert "plum-orchard-77" not in output
    assert sorted(file.name for file in older.parent.iterdir()) == ["test_allowed.agent.yaml", older.name]
    assert older.read_text() == "An older one"
    assert "1 passed" in run("-k", "allowed")
