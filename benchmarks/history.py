"""`import` and `usage` on 300 MB of logs, against ccusage, which must be on PATH."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import command, interleaved

STANDIN = Path(__file__).with_name("standin.py")


def write_logs(config, project):
    """Sessions of ten turns of 20 calls each."""
    prompts = (json.dumps({"type": "user", "message": {"content": "20 x"}}) + "\n") * 10
    env = os.environ | {"CLAUDE_CONFIG_DIR": str(config)}
    while sum(file.stat().st_size for file in config.rglob("*.jsonl")) < 300_000_000:
        words = [sys.executable, "-S", STANDIN]
        subprocess.run(words, input=prompts, text=True, cwd=project, env=env, stdout=subprocess.DEVNULL, check=True)


def history():
    with tempfile.TemporaryDirectory() as scratch:
        config, store = Path(scratch, "config"), Path(scratch, "store")
        write_logs(config, scratch)
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "CLAUDE_CONFIG_DIR": config, "HOOKSPAN_HOME": store}
        hookspan = sys.executable, "-m", "hookspan"
        ccusage = "ccusage", "claude", "daily", "--json", "--offline"

        def first_import():
            shutil.rmtree(store, ignore_errors=True)
            return command(*hookspan, "import", env=env)()

        usage = command(*hookspan, "usage", env=env)
        medians = interleaved(3, first=first_import, usage=usage, ccusage=command(*ccusage, env=env))
        ours = json.loads(subprocess.check_output([*hookspan, "usage", "--json"], env=env))
        theirs = json.loads(subprocess.check_output(ccusage, env=env))["totals"]
        assert sum(row["output_tokens"] for row in ours) == theirs["outputTokens"] > 0
    yield "ccusage on 300 MB of logs, ms", medians["ccusage"]
    yield "their first import, against ccusage", medians["first"] / medians["ccusage"], 30
    yield "usage after it, against ccusage", medians["usage"] / medians["ccusage"], 1
