import json
import re
import subprocess
import sys

import pytest

from support import cli


@pytest.mark.binary
def test_the_demo_prints_its_trace_and_stores_it(tmp_path):
    done = subprocess.run([sys.executable, "-m", "hookspan", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tree, _, rest = done.stdout.partition("Input of the PostToolUseFailure span")
    hook_input, _, dropped = rest.partition("Dropped fields: ")
    for expected in (
        "Exit code 7",
        "Deleting trees",
        "Force pushes",
        "execute_tool Write",
        "invoke_agent general-purpose",
        "█",
    ):
        assert expected in tree
    assert re.findall(r"(?m)^\d\. (\w+ x\d)", tree) == ["guard x1", "cache_miss x1", "loop x3"]
    assert json.loads(hook_input)["error"] == "Exit code 7\nno Makefile in ."
    assert dropped.split() == ["cwd,", "transcript_path"]
    assert "hookspan-" not in done.stdout
    assert cli("show").stdout.splitlines()[0] == tree.splitlines()[0]
