"""The fingerprint changes with what decides cost or behaviour, and with nothing else."""

import dataclasses
import json

import pytest
from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, HookMatcher, create_sdk_mcp_server, tool

from hookspan.agents.claude import wire
from hookspan.sdk.fingerprint import COUNTED, COUNTED_FROM_INIT, NOT_COUNTED, Fingerprint
from hookspan.sdk.guarding import Guarding
from support import TOOLS, audit, hooks, run_python

OPTIONS = {field.name for field in dataclasses.fields(ClaudeAgentOptions)}


def fingerprint(**options):
    init = wire.read({"type": "system", "subtype": "init"})
    return Fingerprint(ClaudeAgentOptions(**options)).of(init, Guarding())


def helper(**changes):
    return {"helper": AgentDefinition(**{"description": "Helps.", "prompt": "Help."} | changes)}


def stdio(*arguments, command="npx", **more):
    return {"db": {"command": command, "args": list(arguments), **more}}


# No two values of an option may give the same fingerprint, and none that of the default.
DIFFERENT = {
    "add_dirs": [["/data"]],
    "agents": [helper(), helper(prompt="Do it."), helper(model="haiku"), helper(tools=[]), helper(effort="low")],
    "allowed_tools": [["Read"], ["Bash"]],
    "ask_when_auto_mode_cannot_check": [True],
    "betas": [["context-1m-2025-08-07"]],
    "can_use_tool": [audit],
    "disallowed_tools": [["Read"]],
    "effort": ["low", "high"],
    "env": [{"MAX_THINKING_TOKENS": "1"}, {"MAX_THINKING_TOKENS": "2"}, {"CLAUDE_CODE_SUBAGENT_MODEL": "haiku"}],
    "extra_args": [{"bare": None}, {"append-system-prompt": "Be brief."}, {"append-system-prompt": "Be kind."}],
    "fallback_model": ["haiku"],
    "hooks": [hooks(Stop=HookMatcher(hooks=[audit], timeout=seconds)) for seconds in (1, 2)],
    "max_budget_usd": [1, 1.5],
    "max_thinking_tokens": [0, 1024],
    "max_turns": [1, 2],
    "mcp_servers": [stdio("db"), stdio("db", "--read-only"), stdio("db", env={"READ_ONLY": "1"})],
    "output_format": [{"type": "json_schema", "schema": {"type": kind}} for kind in ("object", "array")],
    "permission_prompt_tool_name": ["mcp__desk__ask"],
    "plugins": [[{"type": "local", "path": path}] for path in ("/opt/review", "/opt/deploy")],
    "sandbox": [{"enabled": True}, {"enabled": True, "excludedCommands": ["git"]}],
    "setting_sources": [[], ["project"]],
    "settings": ['{"outputStyle": "Learning"}', '{"permissions": {"deny": ["Bash"]}}'],
    "skills": ["all", [], ["pdf"]],
    "strict_mcp_config": [True],
    "system_prompt": ["Be brief.", {"type": "preset", "preset": "claude_code"}],
    "task_budget": [{"total": 1000}],
    "thinking": [{"type": "adaptive"}, {"type": "disabled"}],
    "tools": [[], ["Read"]],
    "verbatim_prompts": [True],
    "wait_for_background_agents": [not getattr(ClaudeAgentOptions(), "wait_for_background_agents", None)],
}
ALIKE = {
    "session": ({}, {"resume": "a", "session_id": "b", "fork_session": True, "extra_args": {"debug-to-stderr": None}}),
    "machine": ({}, {"cwd": "/srv/b", "cli_path": "/b/claude", "stderr": print, "env": {"HOME": "/b", "RUN": "7"}}),
    "keys": ({}, {"env": {"ANTHROPIC_API_KEY": "b", "CLAUDE_CODE_OAUTH_TOKEN": "b", "ANTHROPIC_BASE_URL": "http://b"}}),
    "order": (
        {"agents": helper(tools=["Read", "Bash"]), "thinking": {"type": "enabled", "budget_tokens": 1}},
        {"agents": helper(tools=["Bash", "Read"]), "thinking": {"budget_tokens": 1, "type": "enabled"}},
    ),
    "folders": [
        {
            "cwd": f"{root}/work",
            "system_prompt": f"Work in {root}/work.",
            "add_dirs": [f"{root}/data"],
            "plugins": [{"type": "local", "path": f"{root}/review"}],
            "mcp_servers": stdio(f"{root}/db.py", f"--config={root}/db.toml", command=f"{root}/bin/python"),
        }
        for root in ("/home/ann", "/Users/bob/src")
    ],
    "servers' keys": [
        {
            "mcp_servers": stdio("--api-key", key, f"postgres://app:{key}@db/shop", env={"DB_PASSWORD": key})
            | {"web": {"type": "http", "url": f"https://web.test/mcp?key={key}", "headers": {"Authorization": key}}},
            "settings": json.dumps({"env": {"GITHUB_TOKEN": key}, "apiKeyHelper": f"echo {key}"}),
        }
        for key in ("one", "Zq8xT2mW9vK4pL7n")
    ],
}


def test_every_option_of_the_sdk_is_classed():
    classed = [*COUNTED, *COUNTED_FROM_INIT, *NOT_COUNTED]
    assert OPTIONS - set(classed) == set(), "Say in sdk/fingerprint.py whether these change cost or behaviour."
    assert len(classed) == len(set(classed))


@pytest.mark.parametrize("option", sorted(OPTIONS.intersection(COUNTED)))
def test_each_option_that_counts_changes_it(option):
    found = [fingerprint(), *(fingerprint(**{option: value}) for value in DIFFERENT[option])]
    assert len(set(found)) == len(found)


@pytest.mark.parametrize("difference", ALIKE)
def test_nothing_else_changes_it(difference):
    one, other = ALIKE[difference]
    assert fingerprint(**one) == fingerprint(**other)


def test_a_file_counts_by_what_it_holds(tmp_path):
    (tmp_path / "settings.json").write_text('{"model": "haiku"}')
    (tmp_path / "prompt.md").write_text("Be brief.")
    prompt = {"type": "file", "path": "prompt.md"}
    as_files = fingerprint(cwd=tmp_path, settings="settings.json", system_prompt=prompt)
    assert as_files == fingerprint(settings='{"model":"haiku"}', system_prompt="Be brief.")


def test_another_process_gives_the_same():
    done = run_python("""
        from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server
        from hookspan.agents.claude import wire
        from hookspan.sdk.fingerprint import Fingerprint, Guarding
        servers = {"shop": create_sdk_mcp_server("shop")}
        options = ClaudeAgentOptions(tools=["Read", "Bash", "Edit"], mcp_servers=servers, can_use_tool=lambda: None)
        print(Fingerprint(options).of(wire.read({"type": "system", "subtype": "init"}), Guarding()))
    """)
    servers = {"shop": create_sdk_mcp_server("shop")}
    assert done.stdout.strip() == fingerprint(tools=["Read", "Bash", "Edit"], mcp_servers=servers, can_use_tool=audit)


@pytest.mark.anyio
async def test_a_turn_also_counts_its_model_mode_callbacks_and_in_process_tools(stage):
    def shop(description):
        return {"shop": create_sdk_mcp_server("shop", tools=[tool("pay", description, {})(audit)])}

    same = [{}, {"cwd": stage.box.home, "allowed_tools": TOOLS[::-1]}]
    other = [{"model": "claude-haiku-4-5"}, {"permission_mode": "acceptEdits"}, {"hooks": hooks(Stop=audit)}]
    for options in *same, *other, {"mcp_servers": shop("Pays twice.")}:
        await stage.play(**{"mcp_servers": shop("Pays.")} | options)
    first, second, *rest = (turn.attributes["hookspan.config.fingerprint"] for turn in stage.turns)
    assert (first, len({first, *rest})) == (second, 5)
