"""How each real agent CLI runs with no account, and what it calls its tools."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import claude_agent_sdk
import pytest

from agents.support import stored_spans
from hookspan.testing import ToolCall

FOLDER = os.environ.get("HOOKSPAN_AGENTS_FOLDER")
CODEX_CONFIG = """
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
[analytics]
enabled = false
[feedback]
enabled = false
[otel]
metrics_exporter = "none"
[features]
plugins = false
apps = false
daemon_auto_start = false
daemon_updates = false
"""


def installed(name):
    return Path(FOLDER, name, "node_modules")


class Runner:
    """Its environment is built from nothing, so that none of this machine's keys or settings can reach the agent."""

    def __init__(self, model, box):
        self.model, self.box, self.workspace = model, box, box.workspace
        (tools := box.root / "bin").mkdir()
        (tools / self.agent).symlink_to(self.binary())
        self.env = {"HOME": str(box.home), "TMPDIR": box.env["TMPDIR"], "PATH": f"{tools}:{os.environ['PATH']}"}
        self.env |= {
            "PWD": str(self.workspace),
            "HOOKSPAN_HOME": os.environ["HOOKSPAN_HOME"],
            "LANG": "C.UTF-8",
        } | self.prepare()
        subprocess.run(["git", "init", "-q"], cwd=self.workspace, env=self.env, check=True)

    def write(self, relative, text):
        (path := self.box.home / relative).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def add_hook(self, event, command, **more):
        path = self.box.home / {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}[self.name]
        settings = json.loads(path.read_text())
        settings["hooks"].setdefault(event, []).append({"hooks": [{"type": "command", "command": command, **more}]})
        path.write_text(json.dumps(settings))

    def start(self, prompt, *more):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = [self.agent, *self.arguments, *more, prompt]
        return subprocess.Popen(command, cwd=self.workspace, env=self.env, text=True, start_new_session=True, **pipes)

    def run(self, prompt, *more):
        return self.start(prompt, *more).communicate(timeout=120)[0]

    def spans(self):
        """Everything that a flush has exported, in order of start."""
        self.hookspan("flush")
        return stored_spans()

    def hookspan(self, *arguments, expect=0):
        command = [sys.executable, "-m", "hookspan", *arguments]
        done = subprocess.run(command, cwd=self.workspace, env=self.env, capture_output=True, text=True, timeout=120)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout


class Claude(Runner):
    agent = name = "claude"
    arguments = ("--permission-mode", "default", "--allowedTools", "Bash,Write,Edit,Read,Agent", "-p")

    def binary(self):
        return Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude"

    def prepare(self):
        return self.box.env

    def shell(self, command, id=None):
        return ToolCall("Bash", {"command": command}, id)

    def create(self, name, text):
        return ToolCall("Write", {"file_path": str(self.workspace / name), "content": text})

    def bad_edit(self):
        return ToolCall("Edit", {"file_path": str(self.workspace / "missing"), "old_string": "a", "new_string": "b"})

    def subagent(self, prompt):
        fields = {"description": "help", "prompt": prompt, "subagent_type": "general-purpose"}
        return [ToolCall("Agent", fields | {"run_in_background": False})]


class Codex(Runner):
    agent = name = "codex"
    arguments = ("exec", "-s", "danger-full-access", "--dangerously-bypass-hook-trust")

    def binary(self):
        return installed("codex") / ".bin" / "codex"

    def prepare(self):
        self.write(".codex/config.toml", CODEX_CONFIG.format(url=self.model.url))
        return {"MOCK_KEY": "dummy"}

    def shell(self, command, id=None):
        return ToolCall("exec_command", {"cmd": command}, id)

    def create(self, name, text):
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        return ToolCall("apply_patch", {"patch": f"*** Begin Patch\n*** Add File: {name}\n{lines}*** End Patch\n"})

    def bad_edit(self):
        return ToolCall(
            "apply_patch", {"patch": "*** Begin Patch\n*** Update File: missing\n@@\n-a\n+b\n*** End Patch"}
        )

    def subagent(self, prompt):
        return [ToolCall("multi_agent_v1.spawn_agent", {"message": prompt}), self.shell("sleep 3")]


class Copilot(Runner):
    agent = name = "copilot"
    arguments = ("--no-auto-update", "--disable-client-telemetry", "--allow-all-tools", "-p")

    def binary(self):
        return installed("copilot") / ".bin" / "copilot"

    def prepare(self):
        provider = {"BASE_URL": f"{self.model.url}/v1", "API_KEY": "dummy"}
        env = {"OFFLINE": "true", "AUTO_UPDATE": "false", "MODEL": "mock-model"}
        env |= {f"PROVIDER_{name}": value for name, value in provider.items()}
        return {f"COPILOT_{name}": value for name, value in env.items()}

    def shell(self, command, id=None):
        return ToolCall("bash", {"command": command, "description": "Run it"}, id)

    def create(self, name, text):
        return ToolCall("create", {"path": str(self.workspace / name), "file_text": text})

    def bad_edit(self):
        return ToolCall("edit", {"path": str(self.workspace / "missing"), "old_str": "a", "new_str": "b"})

    def subagent(self, prompt):
        fields = {"description": "help", "name": "helper", "prompt": prompt, "agent_type": "general-purpose"}
        return [ToolCall("task", fields)]


class Opencode1(Runner):
    agent, name, arguments, shell_tool, path = "opencode", "opencode1", ("run",), "bash", "filePath"

    def binary(self):
        machine = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
        return next(installed(self.name).glob(f"**/*-{sys.platform}-{machine}/bin/opencode*"))

    def prepare(self):
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        model = {"tool_call": True, "limit": {"context": 100000, "output": 4000}, "cost": {"input": 1, "output": 5}}
        config = {"autoupdate": False, "share": "disabled", "model": "mock/m", "small_model": "mock/m"}
        config["provider"] = {"mock": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": model}}}
        self.write(".config/opencode/opencode.json", json.dumps(config | {"enabled_providers": ["mock"]}))
        switches = "AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "FREE_MODELS"
        return {f"OPENCODE_DISABLE_{name}": "1" for name in switches} | {"npm_config_offline": "true"}

    def shell(self, command, id=None):
        return ToolCall(self.shell_tool, {"command": command, "description": "Run it"}, id)

    def create(self, name, text):
        return ToolCall("write", {self.path: str(self.workspace / name), "content": text})

    def bad_edit(self):
        return ToolCall("edit", {self.path: str(self.workspace / "missing"), "oldString": "a", "newString": "b"})

    def subagent(self, prompt):
        return [ToolCall("task", {"description": "help", "prompt": prompt, "subagent_type": "general"})]


class Opencode2(Opencode1):
    name, arguments, shell_tool, path = "opencode2", ("run", "--standalone"), "shell", "path"

    def subagent(self, prompt):
        return [ToolCall("subagent", {"description": "help", "prompt": prompt, "agent": "general"})]


RUNNERS = {runner.name: runner for runner in (Claude, Codex, Copilot, Opencode1, Opencode2)}
AVAILABLE = list(RUNNERS) if FOLDER else ["claude"]


def only(*names):
    return pytest.mark.parametrize("agent", [name for name in AVAILABLE if name.startswith(names)], indirect=True)
