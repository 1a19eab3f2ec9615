"""Run by `nox -s backends`. It follows docs/tutorial.md in an empty folder, with a real Phoenix and Prometheus.

The language of a block says what a reader does with it:

python, yaml  save it under the name in its first line
diff          make that edit
sh            type it, always into the same shell
text          expect these lines from the commands before it, with `...` for any text
console       install something or start Phoenix, which the nox session and a fixture have done
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from backends.servers import eventually, free_port

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
PROMPT = "(the shell is ready)"


class Terminal:
    """A shell that exits at the first command that fails."""

    def __init__(self, shell, screen):
        self._shell = shell
        self._screen = screen
        self._start = 0  # Where the output of the latest commands begins.

    def output(self):
        return self._screen.read_text()[self._start :]

    def type(self, commands):
        self._start = len(self._screen.read_text())
        print(f"{commands}echo '{PROMPT}'", file=self._shell.stdin, flush=True)
        self.expect(PROMPT)

    def expect(self, line):
        pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
        with contextlib.suppress(AssertionError):  # The assertion below shows the output too.
            eventually(lambda: re.search(pattern, self.output()) or self._shell.poll() is not None)
        assert re.search(pattern, self.output()), self.output()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tidy").mkdir()
    return tmp_path / "tidy"


@pytest.fixture
def terminal(tmp_path, folder, binary):
    assert shutil.which("prometheus") and shutil.which("promtool"), "This test needs Prometheus and promtool."
    env = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    screen = tmp_path / "screen"
    with screen.open("w") as output:
        pipes = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output, "text": True}
        with subprocess.Popen(["bash", "-e"], cwd=folder, env=env, start_new_session=True, **pipes) as shell:
            try:
                yield Terminal(shell, screen)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)  # With the jobs that it has started.


def apply_diff(folder, diff):
    for name, hunk in re.findall(r"(?m)^@@ (\S+) @@\n((?:[^@\n].*\n|\n)+)", diff):
        before = "".join(f"{line[1:]}\n" for line in hunk.splitlines() if not line.startswith("+"))
        after = "".join(f"{line[1:]}\n" for line in hunk.splitlines() if not line.startswith("-"))
        text = (folder / name).read_text()
        assert text.count(before) == 1, hunk
        (folder / name).write_text(text.replace(before, after))


def test_a_reader_gets_what_the_tutorial_says(phoenix, folder, terminal):
    ports = {"6006": str(phoenix.base_url.port), "9090": free_port(), "9464": free_port()}
    page = re.sub("|".join(ports), lambda usual: ports[usual[0]], TUTORIAL.read_text())

    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page):
        if language in ("python", "yaml"):
            name = block.splitlines()[0].removeprefix("# ")
            (folder / name).write_text(block)
        elif language == "diff":
            apply_diff(folder, block)
        elif language == "sh":
            terminal.type(block)
        elif language == "text":
            for line in block.splitlines():
                terminal.expect(line)
        else:
            assert language == "console"

    def statuses_in_phoenix():
        spans = phoenix.get("/v1/projects/tidy/spans").json().get("data", [])
        return sorted(span["status_code"] for span in spans if span["name"] == "hook PreToolUse protect")

    # The guard was ignored in step 3, worked in step 4, and raised in step 5.
    eventually(lambda: len(statuses_in_phoenix()) == 3)
    assert statuses_in_phoenix().count("ERROR") == 2
