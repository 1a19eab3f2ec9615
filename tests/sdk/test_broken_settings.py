"""What we say of a settings file before any run, against what the real binary then does with it."""

import json
import os

import pytest
from claude_agent_sdk import HookMatcher
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from hookspan.agents.claude.flaws import Source, flaws_in, source_at
from hookspan.export.local import stored
from hookspan.hooks.setup.probe import broken_guards
from hookspan.store.spans import SpanStore
from support import ask, bash, cli, since_0_2_205

pytestmark = [pytest.mark.anyio, pytest.mark.logs]

HOOK = {"type": "command", "command": "touch MARKER"}
ASYNC_GUARD = {"command": "touch MARKER; exit 2", "async": True}
SECRET = "hunter2-XYZZY"


def settings(hook=None, group=None, event="PreToolUse", **more):
    group = {"matcher": "Bash", "hooks": [HOOK | (hook or {})]} if group is None else group
    return json.dumps({"hooks": {event: [group]}, "env": {"TOKEN": SECRET}, **more}, indent=1, ensure_ascii=False)


def messages_about(text):
    return " ".join(flaw.message for flaw in flaws_in([Source("project", "s.json", text)]))


BROKEN = {
    "JSON has no comments": "// Ours.\n" + settings(),
    "Remove the trailing comma": settings()[:-2] + ",\n}",
    "Look for NaN": settings(x=float("nan")),
    '"timeout" must be a number': settings({"timeout": "30"}),
    "seconds above 0": settings({"timeout": 0}),
    'needs an inner "hooks" list': settings(group=HOOK),
    '(not "hook")': settings(group={"hook": [HOOK]}),
    '(not "comand")': settings(group={"hooks": [{"type": "command", "comand": "touch MARKER"}]}),
    'needs a "type"': settings({"type": "shell"}),
    '"matcher" must be a string': settings(group={"matcher": ["Bash"], "hooks": [HOOK]}),
    '"args" must be a list of strings': settings({"args": SECRET}),
    '"model" must be a string': settings(model=5),
    '"allow" must be a list': settings(permissions={"allow": "Bash"}),
    '"defaultMode" must be one of': settings(permissions={"defaultMode": SECRET}),
    '"disableAllHooks" must be true or false': settings(disableAllHooks="false"),
    "skips hooks.PostToolUse[0].hooks[0]": settings({"timeout": "30"}, event="PostToolUse"),
    "Spell it Bash": settings({"if": "bash(touch *)"}),
    "one permission rule": settings({"if": "Bash|Read"}),
    "Make them agree": settings({"if": "Read(*)"}),
    "Stop has none": settings({"if": "Bash(*)"}, event="Stop"),
    'inside "hooks"': json.dumps({"PreToolUse": [{"hooks": [HOOK]}]}),
    'Did you mean "hooks"?': settings().replace('"hooks"', '"Hooks"', 1),
    "Did you mean PreToolUse?": settings(event="preToolUse"),
    "Did you mean PostToolUse?": settings(event="post_tool_use"),
    '"hooks" is written twice': settings()[:-2] + ', "hooks": {"Stop": []}}',
    '"PreToolUse" is written twice': settings().replace("\n  ]\n }", '], "PreToolUse": []}'),
}
FILES = [
    *((text, "utf-8") for text in BROKEN.values()),
    *((settings(note="é"), encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "latin-1")),
    (settings({"if": "Bash(touch *)", "timeout": 9.5, "comment": "Ours."}).replace("\n", "\r\n"), "utf-8"),
    (settings(env={"A": 1}, permissions={"deny": ["bash(", 5]}, effortLevel=5, _hooks={}), "utf-8"),
]


@pytest.mark.parametrize("first", range(0, len(FILES), 4))
async def test_a_file_has_a_flaw_exactly_when_its_hook_does_not_run(stage, first):
    """One run reads four files, and each file's hook leaves its own mark."""
    paths = {
        "user": stage.box.home / ".claude" / "settings.json",
        "project": stage.workspace / ".claude" / "settings.json",
        "local": stage.workspace / ".claude" / "settings.local.json",
        "options": stage.workspace / "given.json",
    }
    for (label, path), (text, encoding) in zip(paths.items(), FILES[first : first + 4], strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.replace("MARKER", label).encode(encoding))
    await stage.play(bash("touch ran"), setting_sources=["user", "project", "local"], settings="given.json")
    flawed = {label for label, path in paths.items() if flaws_in([source_at(label, str(path))])}
    assert flawed == paths.keys() - os.listdir(stage.workspace)
    assert bool(flawed) == ("hookspan.hook.broken_guards" in stage.turns[0].attributes)


@pytest.mark.parametrize("fix", BROKEN)
def test_a_flaw_comes_with_its_fix_and_with_no_value_from_the_file(fix):
    assert fix in messages_about(BROKEN[fix])
    assert SECRET not in messages_about(BROKEN[fix])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (settings(ASYNC_GUARD), 'Remove "async"'),
        (settings(ASYNC_GUARD, event="UserPromptSubmit"), 'Remove "async"'),
        (settings(permissions={"deny": ["Bash"], "ask": []}).replace('"ask"', '"deny"'), '"deny" is written twice'),
        (settings({"timout": 5}), 'Did you mean "timeout"?'),
        (settings(group={"matchers": "Bash", "hooks": [HOOK]}), 'Did you mean "matcher"?'),
        (settings(disable_all_hooks=True), 'Did you mean "disableAllHooks"?'),
        (settings(permissions={"denny": []}), 'Did you mean "deny"?'),
        (settings(disableAllHooks=True), "switches off touch"),
        (settings({"type": ["command"]}), 'needs a "type"'),
        ("[]", "one object"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=range(11),
)
def test_other_flaws_are_named(text, words):
    assert words in messages_about(text)


@pytest.mark.parametrize(
    "text", ["", " \n", "{}", settings({"async": True}), settings(ASYNC_GUARD, event="PostToolUse")]
)
def test_an_empty_file_and_an_observer_in_the_background_are_fine(text):
    assert messages_about(text) == ""


def test_a_file_that_cannot_be_read_is_rejected(tmp_path):
    (flaw,) = flaws_in([source_at("user", str(tmp_path))])
    assert "cannot be read" in flaw.message


async def test_a_client_warns_once_and_counts_each_turn(stage, caplog):
    (stage.workspace / ".claude").mkdir()
    (stage.workspace / ".claude" / "settings.json").write_text(BROKEN["Remove the trailing comma"])
    plugin = stage.workspace / "plugin"
    (plugin / "hooks").mkdir(parents=True)
    (plugin / "hooks" / "hooks.json").write_text(BROKEN["JSON has no comments"])
    reader = InMemoryMetricReader()
    stage.model.script["go!"] = ["Done."]
    options = {"settings": settings(ASYNC_GUARD), "plugins": [{"type": "local", "path": str(plugin)}]}
    async with stage.client({"meter_provider": MeterProvider([reader])}, setting_sources=["project"], **options) as c:
        await ask(c)
        await ask(c)

    listed = ("settings project rejected", "PreToolUse touch not_waited_for", "settings plugin rejected")
    assert [turn.attributes["hookspan.hook.broken_guards"] for turn in stage.turns] == [listed, listed]
    assert len([record for record in caplog.records if record.name == "hookspan"]) == 3
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    counts = [sum(p.value for p in m.data.data_points) for m in metrics if m.name.startswith("hookspan.guard")]
    assert counts == [6, 6]

    SpanStore().add([stored(span) for span in stage.spans])
    report = cli("guards", "--check")
    assert report.exit_code == 1
    assert "not_waited_for" in report.stdout
    rows = json.loads(cli("guards", "--json").stdout)
    assert ("project", "rejected", 2) in [(row["name"], row.get("flaw"), row["failed_open"]) for row in rows]


@since_0_2_205("does not say which settings it rejects")
async def test_a_flaw_that_only_the_cli_knows_is_named_too(stage, caplog):
    (stage.workspace / ".claude").mkdir()
    (stage.workspace / ".claude" / "settings.json").write_text(settings(attribution=SECRET))
    await stage.play(bash("true"), setting_sources=["project"], settings=settings(attribution=SECRET))
    assert not (stage.workspace / "MARKER").exists()
    listed = stage.turns[0].attributes["hookspan.hook.broken_guards"]
    assert sorted(listed) == ["settings options rejected", "settings project rejected"]
    assert 'the value of "attribution" is not one that it takes' in caplog.text
    assert SECRET not in caplog.text


async def test_guards_that_setting_sources_leave_out_get_a_warning(stage, caplog):
    (stage.workspace / ".claude").mkdir()
    (stage.workspace / ".claude" / "settings.json").write_text(settings())
    await stage.play(bash("true"), setting_sources=["user"])
    assert not (stage.workspace / "MARKER").exists()
    assert 'Add "project" to setting_sources' in caplog.text
    assert "hookspan.hook.broken_guards" not in stage.turns[0].attributes


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        ({"timeout": "30"}, "ignores all of"),
        ({"command": "python3 gone.py"}, "gone.py is missing"),
        ({"command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/gone.sh", SECRET]}, "./gone.sh is missing"),
        ({"command": "./gone.sh", "args": []}, "./gone.sh is missing"),
        ({"command": "no-such-program", "args": []}, "there is no program"),
        ({"command": f"sh here.sh --token {SECRET}", "args": []}, "there is no shell"),
        ({"command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/here.sh", "two words"]}, None),
        ({"type": "prompt", "prompt": "Is it safe?"}, None),
    ],
)
def test_doctor_names_a_hook_that_cannot_run(tmp_path, monkeypatch, hook, words):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text(settings(hook))
    (tmp_path / "here.sh").touch()
    problems = broken_guards(tmp_path)
    assert [words in problem for problem in problems] == ([True] if words else [])
    assert SECRET not in str(problems)


@pytest.mark.parametrize(
    ("code", "is_named"),
    [
        ("sys.exit(2)", True),
        ('print(json.dumps({"decision": "block"}))', True),
        ('open("log", "a").write(sys.stdin.read())  # It does not block.', False),
    ],
)
def test_a_script_in_the_background_is_named_only_if_it_can_refuse(tmp_path, code, is_named):
    (tmp_path / "hook.py").write_text(code)
    text = settings({"command": 'python3 "$CLAUDE_PROJECT_DIR"/hook.py', "async": True})
    assert bool(flaws_in([Source("project", "s.json", text)], str(tmp_path))) == is_named


async def test_a_callback_under_a_misspelt_event_and_a_missing_plugin_are_broken_guards(stage, caplog):
    async def guard(payload, call_id, context):
        return {"decision": "block", "reason": "No."}

    plugins = [{"type": "local", "path": "moved"}]
    await stage.play(bash("touch ran"), hooks={"PreTooluse": [HookMatcher(hooks=[guard])]}, plugins=plugins)
    assert (stage.workspace / "ran").exists()
    listed = stage.turns[0].attributes["hookspan.hook.broken_guards"]
    assert listed == ("PreToolUse guard never_fires", "settings plugin missing")
    assert caplog.text.count("Did you mean PreToolUse?") == 1


@pytest.mark.parametrize(
    ("is_on", "script", "named"), [(True, "gone.sh", 1), (True, "here.sh", 0), (False, "gone.sh", 0)]
)
def test_doctor_checks_the_plugins_that_are_switched_on(tmp_path, monkeypatch, is_on, script, named):
    config = tmp_path / "config"
    plugin = config / "plugins" / "cache" / "market" / "guards" / "1.0.0"
    (plugin / "hooks").mkdir(parents=True)
    (plugin / "hooks" / "hooks.json").write_text(settings({"command": f'sh "${{CLAUDE_PLUGIN_ROOT}}/{script}"'}))
    (plugin / "here.sh").touch()
    installed = {"version": 2, "plugins": {"guards@market": [{"scope": "user", "installPath": str(plugin)}]}}
    (config / "plugins" / "installed_plugins.json").write_text(json.dumps(installed))
    (config / "settings.json").write_text(json.dumps({"enabledPlugins": {"guards@market": is_on}}))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(config))
    assert ["gone.sh is missing" in problem for problem in broken_guards(tmp_path)] == [True] * named


async def test_a_file_of_hooks_that_a_manifest_names_is_checked_too(stage, caplog):
    texts = {"sound": settings(), "comma": BROKEN["Remove the trailing comma"], "absent": None}
    for name, text in texts.items():
        plugin = stage.workspace / "plugins" / name
        (plugin / ".claude-plugin").mkdir(parents=True)
        (plugin / ".claude-plugin" / "plugin.json").write_text(json.dumps({"name": name, "hooks": "./guards.json"}))
        if text:
            (plugin / "guards.json").write_text(text.replace("MARKER", name))
    await stage.play(bash("true"), plugins=[{"type": "local", "path": f"plugins/{name}"} for name in texts])

    assert [name for name in texts if (stage.workspace / name).exists()] == ["sound"]
    assert [name for name in texts if f"{name}/guards.json" in caplog.text] == ["comma", "absent"]
    assert stage.turns[0].attributes["hookspan.hook.broken_guards"] == ("settings plugin rejected",)
