"""`import` and `usage` on 300 MB of logs, against ccusage, which must be on PATH; and `backtest` against `import`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from timing import command, interleaved

STANDIN = Path(__file__).with_name("standin.py")
GUARDS = """
async def agree(payload, call_id, context):
    return {}

async def deny(payload, call_id, context):
    return {"decision": "block", "reason": "No."}
"""


def write_session(config, project):
    """Ten turns of 20 calls each."""
    prompts = (json.dumps({"type": "user", "message": {"content": "20 x"}}) + "\n") * 10
    env = os.environ | {"CLAUDE_CONFIG_DIR": str(config)}
    words = [sys.executable, "-S", STANDIN]
    subprocess.run(words, input=prompts, text=True, cwd=project, env=env, stdout=subprocess.DEVNULL, check=True)


def write_logs(config, project):
    while sum(file.stat().st_size for file in config.rglob("*.jsonl")) < 300_000_000:
        write_session(config, project)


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


def peak_megabytes(words, **options):
    """The most that a command and its children have resident together."""
    peak = 0
    with psutil.Popen(words, stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
            time.sleep(0.05)
    assert process.returncode == 0
    return peak / 1e6


def backtest():
    with tempfile.TemporaryDirectory() as scratch:
        config, store = Path(scratch, "config"), Path(scratch, "store")
        Path(scratch, "guards.py").write_text(GUARDS)
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "CLAUDE_CONFIG_DIR": config, "HOOKSPAN_HOME": store}
        hookspan = sys.executable, "-m", "hookspan"
        trivial = *hookspan, "backtest", "guards:agree", "--json"
        denying = *hookspan, "backtest", "guards:deny", "--json"

        def first_import():
            taken = command(*hookspan, "import", env=env)()
            shutil.rmtree(store)
            return taken

        peaks = []
        for more_sessions in 15, 135:
            for _ in range(more_sessions):
                write_session(config, scratch)
            peaks.append(peak_megabytes(denying, env=env, cwd=scratch))
        assert json.loads(subprocess.check_output(trivial, env=env, cwd=scratch))["guards"][0]["calls"] == 30_000
        medians = interleaved(3, first=first_import, backtest=command(*trivial, env=env, cwd=scratch))
    yield "30,000 calls through a trivial callback, ms", medians["backtest"]
    yield "the same, against an import of the logs", medians["backtest"] / medians["first"], 0.5
    yield "resident MB from 3,000 to 30,000 calls, all of them denied", peaks[1] - peaks[0], 10
