"""`import` and `usage` on large logs. ccusage must be on PATH. `backtest` is held against `import`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from timing import command, interleaved

STANDIN = Path(__file__).with_name("standin.py")
HOOKSPAN = sys.executable, "-m", "hookspan"
BYTES_IN_A_TURN = 170_000  # Of 20 calls, at the least.
GUARDS = """
async def agree(payload, call_id, context):
    return {}

async def deny(payload, call_id, context):
    return {"decision": "block", "reason": "No."}
"""


def environment(scratch):
    config, store = Path(scratch, "config"), Path(scratch, "store")
    return {"PATH": os.environ["PATH"], "HOME": scratch, "CLAUDE_CONFIG_DIR": config, "HOOKSPAN_HOME": store}


def logs_in(env):
    return list(env["CLAUDE_CONFIG_DIR"].rglob("*.jsonl"))


def write_session(env, turns, calls):
    prompts = (json.dumps({"type": "user", "message": {"content": f"{calls} x"}}) + "\n") * turns
    words = [sys.executable, "-S", STANDIN]
    subprocess.run(words, input=prompts, text=True, cwd=env["HOME"], env=env, stdout=subprocess.DEVNULL, check=True)


def first_import(env, *flags):
    shutil.rmtree(env["HOOKSPAN_HOME"], ignore_errors=True)
    return command(*HOOKSPAN, "import", *flags, env=env)()


def output_tokens(env):
    return sum(
        row["output_tokens"] for row in json.loads(subprocess.check_output([*HOOKSPAN, "usage", "--json"], env=env))
    )


def peak_megabytes(words, combine=sum, **options):
    """The most that a command and its children have resident: together, or with `max` in the largest of them."""
    peak = 0
    with psutil.Popen(words, stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, combine(each.memory_info().rss for each in [process, *process.children()]))
            time.sleep(0.05)
    assert process.returncode == 0
    return peak / 1e6


def history():
    with tempfile.TemporaryDirectory() as scratch:
        env = environment(scratch)
        while sum(log.stat().st_size for log in logs_in(env)) < 300_000_000:
            write_session(env, turns=10, calls=20)
        ccusage = "ccusage", "claude", "daily", "--json", "--offline"
        expected = json.loads(subprocess.check_output(ccusage, env=env))["totals"]["outputTokens"]
        usage = command(*HOOKSPAN, "usage", env=env)

        def first_bill():
            taken = first_import(env, "--bill-only") + usage()
            assert output_tokens(env) == expected > 0
            return taken

        medians = interleaved(
            3, bill=first_bill, first=lambda: first_import(env), usage=usage, ccusage=command(*ccusage, env=env)
        )
        assert output_tokens(env) == expected
    yield "ccusage on 300 MB of logs, ms", medians["ccusage"]
    yield "import --bill-only and then usage, against ccusage", medians["bill"] / medians["ccusage"], 8
    yield "their whole first import, against ccusage", medians["first"] / medians["ccusage"], 30
    yield "usage after it, against ccusage", medians["usage"] / medians["ccusage"], 1


def reimport():
    """The turn is imported just before its answer, and again after it."""
    with tempfile.TemporaryDirectory() as scratch:
        env = environment(scratch)
        write_session(env, turns=1, calls=2000)
        (log,) = logs_in(env)
        lines = log.read_bytes().splitlines(keepends=True)
        ratios = []
        for _ in range(5):
            log.write_bytes(b"".join(lines[:-1]))
            first = first_import(env)
            so_far = output_tokens(env)
            log.write_bytes(b"".join(lines))
            ratios.append(command(*HOOKSPAN, "import", env=env)() / first)
            assert output_tokens(env) > so_far
    yield "a changed turn of 2,000 calls, against its first import", median(ratios), 1.5


def big_log():
    peaks = {}
    for megabytes in 50, 500:
        with tempfile.TemporaryDirectory() as scratch:
            env = environment(scratch)
            turns = megabytes * 1_000_000 // BYTES_IN_A_TURN
            write_session(env, turns=turns, calls=20)
            peaks[megabytes] = peak_megabytes([*HOOKSPAN, "import"], combine=max, env=env)
            assert output_tokens(env) == turns * 21 * 60
    yield "peak memory of importing one 50 MB session, MB", peaks[50]
    yield "that of a 500 MB one, against it", peaks[500] / peaks[50], 2


def backtest():
    with tempfile.TemporaryDirectory() as scratch:
        env = environment(scratch)
        Path(scratch, "guards.py").write_text(GUARDS)
        trivial = *HOOKSPAN, "backtest", "guards:agree", "--json"
        denying = *HOOKSPAN, "backtest", "guards:deny", "--json"

        def passing_import():
            taken = command(*HOOKSPAN, "import", env=env)()
            shutil.rmtree(env["HOOKSPAN_HOME"])
            return taken

        peaks = []
        for more_sessions in 15, 135:
            for _ in range(more_sessions):
                write_session(env, turns=10, calls=20)
            peaks.append(peak_megabytes(denying, env=env, cwd=scratch))
        assert json.loads(subprocess.check_output(trivial, env=env, cwd=scratch))["guards"][0]["calls"] == 30_000
        medians = interleaved(3, first=passing_import, backtest=command(*trivial, env=env, cwd=scratch))
    yield "30,000 calls through a trivial callback, ms", medians["backtest"]
    yield "the same, against an import of the logs", medians["backtest"] / medians["first"], 0.5
    yield "resident MB from 3,000 to 30,000 calls, all of them denied", peaks[1] - peaks[0], 10
