"""The manual's examples run, and its lists are whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agents.support import configure, home
from files.repo import Repo
from history.logs import call, prompt, write
from hookspan import _names as names
from hookspan.export.destination import Destination
from hookspan.hooks import config
from oracle.differences import DIFFERENCES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(language, starting=""):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        if page.name != "tutorial.md"  # Its steps build on each other, so tests/backends runs them in order.
        for number, code in enumerate(re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text()))
        if code.startswith(starting)
    ]


def add_the_manuals_guard_and_a_history(stage):
    page = (ROOT / "docs" / "how-to" / "guards.md").read_text()
    (stage.workspace / "guard.py").write_text(re.search(r"(?s)This is `guard.py`:\s+```python\n(.*?)```", page)[1])
    (stage.workspace / "guard.sh").write_text("#!/bin/sh\nexit 0\n")
    (stage.workspace / "guard.sh").chmod(0o755)
    write(stage.box.home / ".claude" / "projects" / "shop" / "s1.jsonl", prompt(0), *call(1, "git rm -r --cached logs"))


@pytest.mark.parametrize(
    ("program", "code"),
    [pytest.param(sys.executable, *each.values, id=each.id) for each in examples("python")]
    + [pytest.param("sh", "set -e\n" + each.values[0], id=f"sh-{each.id}") for each in examples("sh", "hookspan")],
)
def test_an_example_runs(stage, program, code):
    Repo(stage.workspace, **{"app.py": "print()\n"})
    if re.search(r"from guard import|hookspan backtest", code):
        add_the_manuals_guard_and_a_history(stage)
    env = os.environ | stage.box.env | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    env = {name: value for name, value in env.items() if not name.startswith(("CODEX", "COPILOT", "OPENCODE"))}
    command = [program, "-c", code]
    if "def test_" in code:
        (stage.workspace / "test_example.py").write_text(code)
        command = [program, "-m", "pytest"]
    if "pytest.mark.vcr" in code:  # The scripted model stands in for the real API.
        command.append("--record-mode=once")
        env["HOOKSPAN_RECORD_URL"] = stage.model.url
        env["HOOKSPAN_RECORD_API_KEY"] = "a-made-up-key"
    done = subprocess.run(command, cwd=stage.workspace, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "fault" not in done.stderr


@pytest.mark.parametrize("code", examples("sh", "export"))
def test_a_backends_settings_name_an_endpoint(code, monkeypatch):
    for line in subprocess.check_output(["sh", "-c", code + "/usr/bin/env"], env={}, text=True).splitlines():
        if line.startswith("OTEL_"):
            monkeypatch.setenv(*line.split("=", 1))
    assert (Destination().kind("traces"), Destination().url("traces").endswith("/v1/traces")) == ("otlp", True)


@pytest.mark.parametrize("code", examples("toml"))
def test_the_sample_config_is_valid_and_shows_every_setting(code):
    configure(code)
    assert config.load(str(home())).keys() == config._TYPES.keys()


def test_every_attribute_is_listed_with_its_class():
    rows = re.findall(
        r"(?m)^\| (`.*?) \| (metadata|content) \|", (ROOT / "docs" / "reference" / "spans.md").read_text()
    )
    listed = {name: kind for cell, kind in rows for name in re.findall("`(.*?)`", cell)}
    exported = {value for name, value in vars(names).items() if name.isupper() and "." in value}
    assert listed == {name: "content" if name in names.CONTENT else "metadata" for name in exported}


def test_links_between_pages_lead_somewhere():
    links = [page.parent / to for page in PAGES for to in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []


def test_the_manual_has_the_oracles_list_of_differences():
    page = (ROOT / "docs" / "reference" / "ways-in.md").read_text()
    listed = [" ".join(item.split()) for item in page.partition("## What differs")[2].split("\n- ")[1:]]
    assert listed == [difference.text for difference in DIFFERENCES]
