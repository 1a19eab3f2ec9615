import codecs
import json
import os
import resource
import subprocess
import sys
from functools import partial

import pytest

from agents.support import configure, home
from hookspan.hooks import config
from support import cli

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard é"}]}
SETTINGS = {"model": "opus", "hooks": {"PreToolUse": [THEIRS]}, "env": {"A": "1"}}
ALL = [word for name in ("claude", "codex", "copilot", "opencode") for word in ("--agent", name)]


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for name in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "XDG_CONFIG_HOME", "OPENCODE_CONFIG_DIR":
        monkeypatch.delenv(name, raising=False)
    (user := tmp_path / "a user").mkdir()
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PATH", str(user))
    return user


@pytest.fixture
def settings(user):
    (user / ".claude").mkdir()
    return user / ".claude" / "settings.json"


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def setup(*arguments):
    done = cli("setup-hooks", *arguments)
    assert done.exit_code == 0, done.output
    return done.output


def test_by_default_it_sets_up_the_agents_that_it_finds_in_their_own_homes(user, monkeypatch):
    assert "None of claude" in cli("setup-hooks").output
    for name, folder in ("CODEX_HOME", "x"), ("COPILOT_HOME", "c"), ("XDG_CONFIG_HOME", "o"):
        monkeypatch.setenv(name, str(user / folder))
        (user / folder / "opencode").mkdir(parents=True)
    assert "/hooks" in setup()
    assert files(user).keys() == {"x/hooks.json", "c/hooks/hookspan.json", "o/opencode/plugins/hookspan.js"}


def test_it_keeps_the_rest_backs_up_and_changes_nothing_the_second_time(user, settings):
    settings.write_text(before := json.dumps(SETTINGS, indent=4, ensure_ascii=False) + "\n")
    setup(*ALL)
    after = json.loads(settings.read_text())
    assert (after["hooks"]["PreToolUse"][0], after["env"], list(after)) == (THEIRS, SETTINGS["env"], list(SETTINGS))
    assert [backup.read_text() for backup in settings.parent.glob("*.hookspan-2*.bak")] == [before]
    first = files(user.parent)
    setup(*ALL)
    assert files(user.parent) == first
    setup("--remove")
    assert settings.read_text() == before
    assert [name for name, data in files(user).items() if b"_hook.py" in data and not name.endswith(".bak")] == []


def test_a_dry_run_prints_the_diff_and_writes_nothing(user, settings):
    settings.write_text("{}")
    said = setup("--dry-run", "--endpoint", "http://localhost:4318")
    assert '+    "PostToolUseFailure": [' in said
    assert '+endpoint = "http://localhost:4318"' in said
    assert (files(user), home().exists()) == ({".claude/settings.json": b"{}"}, False)


def test_it_follows_a_symlink_and_keeps_mode_bom_and_line_ends(user, settings):
    (real := user / "dotfiles.json").write_bytes(codecs.BOM_UTF8 + b'{\r\n\t"a": 1\r\n}\r\n')
    real.chmod(0o640)
    settings.symlink_to(real)
    setup()
    assert (settings.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert real.read_bytes().startswith(codecs.BOM_UTF8 + b'{\r\n\t"a": 1,\r\n\t"hooks"')


@pytest.mark.parametrize("text", ["", " \r\n", '{"hooks": null}'])
def test_an_empty_file_counts_as_no_settings(settings, text):
    settings.write_text(text)
    setup()
    assert "Stop" in json.loads(settings.read_text())["hooks"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n"a": 1\n"b": 2}', "line 3"),
        (b"[]", "an object"),
        (b'{"hooks": {"Stop": {}}}', '"Stop" must be a list'),
        (b'{"a": 1, "a": 2}', '"a" stands twice'),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone_and_other_agents_are_still_set_up(user, settings, data, cause):
    settings.write_bytes(data)
    done = cli("setup-hooks", *ALL)
    assert (done.exit_code, cause in done.output, str(settings) in done.output) == (1, True, True)
    assert (files(settings.parent), (user / ".codex" / "hooks.json").exists()) == ({"settings.json": data}, True)


def test_stale_entries_are_noticed_and_repaired_in_place(settings):
    stale = {"type": "command", "command": "/old/python -E /old/hookspan/_hook.py /old claude"}
    shared = {"hooks": [stale, *THEIRS["hooks"]]}
    settings.write_text(json.dumps({"hooks": {"Stop": [shared, {"hooks": [stale]}], "Gone": [{"hooks": [stale]}]}}))
    assert (cli("doctor").exit_code, "stale" in cli("doctor").output) == (1, True)
    setup()
    hooks = json.loads(settings.read_text())["hooks"]
    assert ("/old/" in json.dumps(hooks), "Gone" in hooks, len(hooks["Stop"])) == (False, False, 1)
    assert hooks["Stop"][0]["hooks"][1:] == THEIRS["hooks"]
    (claude, *_) = json.loads(cli("doctor", "--json").stdout)["agents"]
    assert (claude["hooks"], claude["advice"], "no event yet" in cli("doctor").output) == ("installed", None, True)


@pytest.mark.parametrize(
    ("version", "known"),
    [("2.1.50", []), ("2.1.81", ["StopFailure"]), ("2.1.358", ["StopFailure", "PostToolBatch"])],
)
def test_claude_gets_no_event_that_its_version_does_not_know(user, settings, version, known):
    (user / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
    (user / "claude").chmod(0o755)
    setup()
    hooks = json.loads(settings.read_text())["hooks"]
    assert [e for e in ("PostToolUseFailure", "StopFailure", "PostToolBatch") if e in hooks][1:] == known


def test_the_command_succeeds_in_silence_once_python_is_gone(settings):
    setup()
    line = json.loads(settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    done = subprocess.run("/gone" + line, shell=True, input=b"x" * 10**6, capture_output=True, env={"PATH": os.defpath})
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.logs
def test_the_endpoint_goes_into_the_config_which_keeps_its_comments(settings, collector):
    configure('# Mine.\n[headers]\nx-key = "k"\n')
    setup("--endpoint", collector.url)
    assert config.load(str(home())) == {"endpoint": collector.url, "headers": {"x-key": "k"}}
    assert "# Mine." in (home() / "config.toml").read_text()
    assert "which answers" in cli("doctor").output
    collector.answer = lambda request: 403
    assert (cli("doctor").exit_code, "403" in cli("doctor").output) == (1, True)
    assert "must be a URL" in cli("setup-hooks", "--endpoint", "localhost:4318").output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format = 2", "Upgrade hookspan"),
        ("\nendpoint = http://x", "line 2"),
        ('track_files = "yes"', "true or false"),
        ("[policy]\nredact = ['(']", "not a valid text pattern"),
        ("[policy]\ndeny_fields = 'prompt'", "must be a list"),
    ],
)
def test_a_wrong_config_is_named_and_left_alone(settings, text, cause):
    configure(text)
    done = cli("setup-hooks", "--endpoint", "http://localhost")
    assert (done.exit_code, cause in done.output, (home() / "config.toml").read_text()) == (1, True, text)


@pytest.mark.logs
def test_doctor_notices_hooks_that_are_switched_off_and_a_misspelt_field(settings):
    settings.write_text('{"disableAllHooks": true}')
    configure('[policy]\ndeny_fields = ["promt", "error"]')
    setup()
    done = cli("doctor")
    assert (done.exit_code, "disableAllHooks" in done.output, done.output.count("no allowlist knows")) == (1, True, 1)


def test_doctor_proves_that_an_event_can_be_recorded_and_leaves_none_behind(settings):
    assert (cli("doctor").exit_code, "nothing is recorded" in cli("doctor").output) == (1, True)
    setup()
    assert (cli("doctor").exit_code, "written and read back" in cli("doctor").output) == (0, True)
    assert json.loads(cli("sessions", "--all", "--json").output) == []


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("state/traces.db", "not a database" * 100, "traces.db is corrupt"),
        ("state/spool", "", "spool"),
        ("project/.claude/settings.local.json", '{"disableAllHooks": true}', "settings.local.json"),
    ],
)
def test_doctor_fails_where_hooks_would_record_nothing(settings, tmp_path, monkeypatch, file, text, cause):
    setup()
    (tmp_path / "project" / ".claude").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    (tmp_path / file).write_text(text)
    assert (cli("doctor").exit_code, cause in cli("doctor").output) == (1, True)


def test_doctor_fails_with_a_full_disk(settings):
    setup()
    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (10, 10))
    done = subprocess.run([sys.executable, "-m", "hookspan", "doctor"], capture_output=True, preexec_fn=no_room)
    assert (done.returncode, b"File too large" in done.stderr) == (1, True)
    assert b"Hooks cannot record, since " in done.stderr
    assert b"spool takes no file: File too large. Make room there" in done.stderr


def test_doctor_names_the_guards_that_cannot_run_or_never_fire(settings, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    for name, mode in ("sound.sh", 0o755), ("plain.sh", 0o644):
        (project / name).write_text("#!/bin/sh\n")
        (project / name).chmod(mode)
    commands = ["./sound.sh", "cd sub && ./unknown.sh", "./gone.sh", "$CLAUDE_PROJECT_DIR/plain.sh", "no-such-guard"]
    groups = [
        {"matcher": "Bash", "hooks": [{"type": "command", "command": command} for command in commands]},
        {"matcher": "bash", "hooks": [{"type": "command", "command": "./sound.sh --again"}]},
    ]
    settings.write_text(json.dumps({"hooks": {"PreToolUse": groups}}))
    setup()

    done = cli("doctor", "--json")

    assert done.exit_code == 1
    assert [problem.rpartition(": ")[2] for problem in json.loads(done.stdout)["broken_guards"]] == [
        "./gone.sh is missing.",
        "./plain.sh is not executable.",
        "there is no program no-such-guard.",
        "it matches no tool. Did you mean Bash?",
    ]
