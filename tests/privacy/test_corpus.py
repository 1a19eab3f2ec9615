"""The scrub on its corpus, and on generated passwords. `benchmarks/gate.py` reports the rates."""

import json
import random

import pytest

from hookspan import Policy
from hookspan.privacy.secrets import Secrets
from privacy.corpus import HARMLESS, SECRETS, cases, filled, survives, whole_outputs

SYNTAXES = [
    "password: «P»",
    "db:¶  password: «P»  # rotate¶",
    "password: '«P»'",
    "password: |¶  «P»",
    "[db]¶password = «P»¶",
    "[db]¶password = «A»¶",
    "password=«P»",
    "DB_PASSWORD=«P»",
    'export DB_PASSWORD="«P»"',
    '{"password": "«P»"}',
    'password = "«P»"',
    "tool --password «P» --next",
    "tool --password='«P»'",
    "Password:           «P»",
    "<password>«A»</password>",
    "- name: DB_PASSWORD¶  value: «P»",
    "postgres://app:«A»@db/shop",
    "Server=db;Password=«A»;Encrypt=true",
    "level=info password=«A» n=1",
]


@pytest.mark.parametrize("kind", SECRETS)
def test_each_kind_of_secret_is_caught(kind):
    scrub = Secrets().scrub
    assert [text for _, text, secret in cases({kind: SECRETS[kind]}, 1, 5) if survives(secret, scrub(text))] == []


@pytest.mark.parametrize("kind", HARMLESS)
def test_each_kind_of_look_alike_stays(kind):
    scrub = Secrets().scrub
    assert [text for _, text, _ in cases({kind: HARMLESS[kind]}, 1, 5) if scrub(text) != text] == []


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_generated_password_never_survives(syntax):
    rng, scrub = random.Random(syntax), Secrets().scrub
    generated = (filled(syntax, rng) for _ in range(1000))
    assert [text for text, secret in generated if survives(secret, scrub(text))] == []


def shown(command, output):
    return Policy().filter({"tool_input": {"command": command}, "tool_response": output})["tool_response"]


@pytest.mark.parametrize("seed", [1, 2])
def test_no_secret_of_a_whole_output_survives(seed):
    survivors = []
    for command, output, secrets in whole_outputs("outputs_with_secrets.txt", seed=seed):
        clean = shown(command, output)
        survivors += [(command, secret) for secret in secrets if survives(secret, clean)]
    assert survivors == []


def test_harmless_whole_outputs_stay():
    outputs = whole_outputs("outputs_without_secrets.txt", seed=1)
    assert [command for command, output, _ in outputs if shown(command, output) != output] == []


@pytest.mark.parametrize("line", ['#define AP_PASS "{}"', 'ENV DB_PASSWORD "{}"', 'set(OTA_PASSWORD "{}")'])
def test_a_passphrase_in_a_definition(line):
    assert shown("cat settings", line.format("maple river stone")) == line.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        '{"msg":"the password is @","level":"warn"}',
        '[{"msg":"run --password @"},{"n":1}]',
        "kind: Secret\nstringData:\n  dsn: @\n  mode: {{ .Values.mode }}\ntype: Opaque\n",
    ],
)
def test_a_mask_takes_the_secret_and_nothing_around_it(text):
    assert shown("cat out", text.replace("@", "Summer2024")) == text.replace("@", "[redacted]")


def test_a_name_and_its_value_in_two_fields_of_a_mapping():
    env = [{"name": "DB_PASSWORD", "value": "tulip"}, {"name": "DB_HOST", "value": "tulip"}]
    kept = Policy().filter({"tool_input": {"env": env, "credentials": "include", "tiktoken": "^0.7.0"}})["tool_input"]
    assert json.dumps(list(kept.values())) == json.dumps(
        [[env[0] | {"value": "[redacted]"}, env[1]], "include", "^0.7.0"]
    )


@pytest.mark.parametrize("password", ["Mang0_harbour7", "Maple-River-42!", "Walnut2031!"])
@pytest.mark.parametrize("line", ["  keyPassword '{}'", "sync login night_shift {} now", "flash --auth={}"])
def test_a_password_that_a_person_chose(line, password):
    assert shown("cat job", line.format(password)) == line.format("[redacted]")


@pytest.mark.parametrize(
    ("output", "clean"),
    [
        ("root\n", "<user>\n"),
        ("root\n/srv/shop\n", "<user>\n/srv/shop\n"),
        ("root\n |-- id: string\n", "root\n |-- id: string\n"),
        ("proc\nroot\nrun\n", "proc\nroot\nrun\n"),
    ],
)
def test_root_is_a_login_name_only_outside_trees_and_lists(output, clean, monkeypatch):
    monkeypatch.setenv("USER", "root")
    assert shown("sh report.sh", output) == clean
