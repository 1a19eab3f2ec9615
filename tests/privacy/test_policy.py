import asyncio
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookspan import Policy
from hookspan.privacy import Gate, allowlist
from hookspan.privacy.policy import policy_from_environment
from hookspan.privacy.switches import CONTENT_VARIABLE
from recorded.payloads import CASSETTES
from support import cli

FAILURE = next(
    payload
    for payload in json.loads((CASSETTES / "0.2.205" / "tools.hooks.json").read_text())
    if payload["hook_event_name"] == "PostToolUseFailure"
)
# A digest of each version's names and classes. A change here changes what users export: add a version instead.
FROZEN = {1: "129869040805e2f2", 2: "00f0dc71fbbee906"}


@pytest.mark.parametrize("version", allowlist.VERSIONS)
def test_a_released_version_never_changes(version):
    sides = allowlist.INPUT, allowlist.OUTPUT
    fields = [sorted((f.name, f.kind, f.repeats) for f in side.values() if f.since <= version) for side in sides]
    assert hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:16] == FROZEN[version]


def test_version_two_is_the_default_and_adds_to_version_one():
    old, new = Policy(version=1).filter(FAILURE), Policy().filter(FAILURE)
    assert {"prompt_id", "effort", "error", "is_interrupt", "duration_ms", "tool_input", "session_id"} <= old.keys()
    assert new.keys() - old.keys() == {"model", "context_window"}
    assert FAILURE.keys() - new.keys() == {"cwd", "transcript_path"}


def test_an_unknown_field_is_dropped_and_named_until_the_user_decides():
    payload = FAILURE | {"novel": "value", "tool_calls": [{"tool_name": "Bash", "inner": 1}]}
    assert "novel" not in Policy().filter(payload)
    assert Policy().filter(payload)["tool_calls"] == [{"tool_name": "Bash"}]
    assert Gate(Policy(version=1)).unreviewed(payload) == ["novel", "tool_calls.inner"]
    assert Policy(allow_fields=["novel"]).filter(payload)["novel"] == "value"
    assert "novel" not in Policy(allow_fields=["novel"], deny_fields=["novel"]).filter(payload)
    assert "novel" not in Policy(allow_fields=["novel"], content=False).filter(payload)


@pytest.mark.parametrize(
    ("value", "on"),
    [("", True), ("TRUE", True), ("1", True), (" Span_Only ", True), ("SPAN_AND_EVENT", True)]
    + [(value, False) for value in ("False", "0", "off", "NO_CONTENT", "event_only")],
)
def test_the_standard_variable_switches_content_unless_the_policy_says(monkeypatch, value, on):
    monkeypatch.setenv(CONTENT_VARIABLE, value)
    assert ("error" in Policy().filter(FAILURE)) == on
    assert ("error" in Policy(content=not on).filter(FAILURE)) != on


@pytest.mark.logs
def test_a_value_that_we_do_not_know_means_no_content(monkeypatch, caplog):
    monkeypatch.setenv(CONTENT_VARIABLE, "maybe")
    assert "error" not in Policy().filter(FAILURE)
    assert "'maybe'" in caplog.text


@pytest.mark.logs
def test_variables_set_the_policy(monkeypatch):
    given = {"ALLOWLIST_VERSION": "1", "CONTENT": "No", "DENY_FIELDS": "a, b", "ALLOW_FIELDS": "c", "MAX_BYTES": "99"}
    for name, value in (given | {"PRIVATE_TOOLS": "mcp__*", "REDACT": "x{1,2}\ny"}).items():
        monkeypatch.setenv(f"HOOKSPAN_{name}", value)
    assert policy_from_environment() == Policy(1, False, ["c"], ["a", "b"], ["mcp__*"], ["x{1,2}", "y"], 99)
    monkeypatch.setenv("HOOKSPAN_MAX_BYTES", "16k")
    with pytest.raises(ValueError, match="HOOKSPAN_MAX_BYTES must be a whole number"):
        policy_from_environment()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"version": 3}, "Unknown allowlist version 3"),
        ({"redact": ["("]}, r"'\(' is not a valid"),
        ({"redact": ["x*"]}, "matches the empty string"),
        ({"deny_fields": "prompt"}, "deny_fields must be a list"),
        ({"content": "false"}, "content must be True, False or None"),
        ({"max_bytes": 0}, "at least 64"),
    ],
)
def test_a_wrong_policy_raises_at_once(arguments, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Policy(**arguments)


def test_the_command_prints_each_field_with_its_verdict_and_reason():
    rows = json.loads(cli("allowlist", "--version", "1", "--json").stdout)
    kept = {row["field"] for row in rows if row["side"] == "input" and row["kept"]}
    assert kept & FAILURE.keys() == Policy(version=1).filter(FAILURE).keys()
    assert all(row["reason"] for row in rows)
    assert ["input", "cwd", "dropped", "A", "local", "path."] in map(str.split, cli("allowlist").stdout.splitlines())
    assert "Unknown allowlist version 9" in cli("allowlist", "--version", "9").output


PROJECT, TOKEN = "/home/canary/client-x", "ghp_" + "Canary12" * 5
RECORDED = [payload for path in sorted(CASSETTES.glob("0.2.205/*.json")) for payload in json.loads(path.read_text())]
planted = st.builds(
    lambda before, canary, after, padding: f"{'pad ' * padding}{before} {canary} {after}",
    st.text(max_size=10),
    st.sampled_from([PROJECT, f"file://{PROJECT}/a", json.dumps(PROJECT), "/t/-home-canary-client-x/1", TOKEN]),
    st.text(max_size=10),
    st.sampled_from([0, 0, 120, 128, 380, 5000]),
)
anywhere = st.recursive(
    planted, lambda inner: st.lists(inner) | st.dictionaries(planted | st.text(), inner), max_leaves=6
)


@given(st.sampled_from(RECORDED), st.data(), anywhere, st.sampled_from([512, 16_384]))
def test_a_canary_anywhere_in_any_payload_does_not_get_out(payload, data, value, limit):
    field = data.draw(st.sampled_from(sorted({*payload, "tool_calls", "novel"} - {"cwd"})) | planted)
    payload, gate = payload | {field: value, "cwd": PROJECT}, Gate(Policy(max_bytes=limit))
    gate.paths.learn(payload)
    said = [
        gate.json(gate.hook_input(payload)),
        gate.json(gate.hook_output({"reason": value, "decision": value}, None)),
    ]
    assert "canary" not in str([*said, gate.labels(gate.unreviewed(payload))]).lower()


@pytest.mark.parametrize("kind", [list, tuple, set, frozenset])
def test_any_collection_under_a_secrets_name_is_masked(kind):
    assert Policy().filter({"tool_input": {"password": kind(["hunter2"])}}) == {
        "tool_input": {"password": "[redacted]"}
    }


def is_private(given, tool):
    return "tool_input" not in Policy(private_tools=[given]).filter({"tool_name": tool, "tool_input": {}})


@pytest.mark.parametrize(
    ("given", "tool"),
    [(given, "Bash") for given in ("Bash(*)", "Bash(echo:*)", "Bash|Read", " Bash ", "Read, Bash", "^(Read|Bash)$")]
    + [(given, "mcp__payroll__get") for given in ("mcp__payroll", "mcp__payroll__.*", "mcp__.*__get", "payroll", "get")]
    + [("Bash(a | b) Read(./x)", "Read"), ("Edit(./secret/**)", "Write"), ("mcp__my.app", "mcp__my_app__get")],
)
def test_a_private_tool_may_be_named_as_claude_code_names_it(given, tool):
    assert (is_private(given, tool), is_private(given, "WebFetch")) == (True, False)


@pytest.mark.parametrize("given", ["", " ", "|", r"\w+", "Bash)", "mcp__(a|b)__x", "/bin/sh"])
def test_a_private_tool_that_can_name_none_is_refused(given):
    with pytest.raises(ValueError, match="names no tool"):
        Policy(private_tools=[given])


@pytest.mark.logs
def test_a_misspelt_field_or_variable_is_warned_of(monkeypatch, caplog):
    monkeypatch.setenv("HOOKSPAN_PRIVATE_TOOL", "Bash")
    monkeypatch.setenv("HOOKSPAN_DENY_FIELDS", "promt")
    policy_from_environment()
    assert ["Did you mean HOOKSPAN_PRIVATE_TOOLS?" in caplog.text, "names 'promt'" in caplog.text] == [True, True]


def test_the_mask_comes_after_the_scrub_and_sees_only_content():
    payload = {"cwd": "/srv/shop", "tool_name": "Bash", "tool_input": {"command": "cat /srv/shop/a"}, "error": "no"}
    kept = Policy(mask=str.upper).filter(payload)
    assert kept == {"tool_name": "Bash", "tool_input": {"command": "CAT ./A"}, "error": "NO"}


@pytest.mark.parametrize("mask", ["text", asyncio.sleep])
def test_a_mask_that_cannot_work_is_refused(mask):
    with pytest.raises(TypeError, match="mask must be"):
        Policy(mask=mask)


@pytest.mark.parametrize(
    ("login", "text", "clean"),
    [
        ("alice", "-rw-r--r-- 1 alice alice 5 a; mail alice@x", "-rw-r--r-- 1 <user> <user> 5 a; mail <user>@x"),
        ("alice", "malice, alice2", "malice, alice2"),
        ("root", "drwxr-xr-x 2 root root 40 the root folder", "drwxr-xr-x 2 <user> <user> 40 the root folder"),
        ("root", "uid=0(root) USER=root\nroot\nroot  1 0.0", "uid=0(<user>) USER=<user>\n<user>\n<user>  1 0.0"),
        ("claude", "claude", "claude"),
    ],
)
def test_the_login_name_stays_home(monkeypatch, login, text, clean):
    monkeypatch.setenv("LOGNAME", login)
    assert Policy().filter({"error": text}) == {"error": clean}


@pytest.mark.parametrize(("error", "kept"), [("Exit code -1\nPRINTED", "Exit code -1"), ("PRINTED", None)])
def test_a_payloads_error_loses_what_the_command_printed_with_tool_response(error, kept):
    payload = {"tool_name": "Bash", "error": error}
    assert Policy(deny_fields=["tool_response"]).filter(payload).get("error") == kept


@pytest.mark.parametrize("kind", [list, tuple])
def test_a_list_of_mixed_types_in_the_applications_attributes_is_scrubbed(kind):
    gate = Gate(Policy())
    assert gate.attribute("tags", kind([1, "ghp_" + "Canary12" * 5, True])) == ("1", "[redacted]", "True")
    assert gate.attribute("password", kind(["hunter2xyz", 1])) == "[redacted]"
    assert gate.attribute("sizes", kind([1, 2])) == (1, 2)
