"""The hook command, snapshots and the local store."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from hookspan.files.watch import Watch
from hookspan.hooks import config
from hookspan.hooks.setup import install
from hookspan.store.spans import SpanStore, StoredSpan
from timing import command, interleaved, milliseconds


def hook():
    files = sorted((Path(__file__).parents[1] / "cassettes").glob("0.2.205/*.hooks.json"))
    payload = next(p for file in files for p in json.loads(file.read_text()) if "stdout" in p.get("tool_response", ""))
    payload["tool_response"]["stdout"] = Path(subprocess.__file__).read_text()[:2000]
    with tempfile.TemporaryDirectory() as home:
        Path(config.path_in(home)).write_bytes(config.changed(home, {}))
        ours = command(*install.command_for(home, "claude"), input=json.dumps(payload).encode())
        medians = interleaved(60, bare=command(sys.executable, "-c", "pass"), ours=ours)
        assert len(os.listdir(Path(home, "spool"))) == 60
    yield "the hook command, ms", medians["ours"]
    yield "the same, against bare Python's start", medians["ours"] / medians["bare"], 2.1


def snapshot():
    with tempfile.TemporaryDirectory() as scratch:
        repo, ids = Path(scratch, "repo"), itertools.count()
        for number in range(50_000):
            (folder := repo / f"d{number // 100}").mkdir(parents=True, exist_ok=True)
            (folder / f"f{number}.py").write_text(f"value = {number}\n" * 20)
        commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@b -c gc.auto=0 commit -qm all"
        subprocess.run(f"sleep 1 && {commit}", shell=True, cwd=repo, check=True)
        for file in list(repo.glob("d1/*"))[:20]:
            file.write_text("changed\n")
        watch = Watch(scratch, "claude", "session")
        ours = milliseconds(lambda: watch.begin(str(next(ids)), "Bash", {"command": "make"}, str(repo)))
        medians = interleaved(21, status=command("git", "status", cwd=repo), ours=ours)
        assert [len(call.snapshots[str(repo.resolve())]["dirty"]) for call in watch.running()] == [20] * 21
    yield "a snapshot of 50,000 files, 20 of them changed, ms", medians["ours"]
    yield "the same, against git status", medians["ours"] / medians["status"], 1.5


def store():
    with tempfile.TemporaryDirectory() as home:
        for trace in range(2000):
            turn = StoredSpan(
                f"{trace:032x}",
                "0",
                None,
                "invoke_agent",
                trace,
                trace + 99,
                attributes={"hookspan.turn.origin": "user"},
            )
            calls = [
                StoredSpan(
                    turn.trace_id, str(n), "0", "execute_tool", trace, trace + n, n == 7, attributes={"a": "x" * 2000}
                )
                for n in range(1, 50)
            ]
            SpanStore(Path(home)).add([turn, *calls])
        env = os.environ | {"HOOKSPAN_HOME": home}
        runs = {name: command(sys.executable, "-m", "hookspan", name, env=env) for name in ("traces", "show")}
        for name, figure in interleaved(7, **runs).items():
            yield f"hookspan {name} with 100,000 spans stored, ms", figure, 1000


def long_trace():
    origin = {"hookspan.turn.origin": "user"}
    turn = StoredSpan("1" * 32, "0", None, "invoke_agent", 0, 100_000, attributes=origin)
    calls = (
        StoredSpan(turn.trace_id, str(n), "0", "execute_tool Bash", n, n + 1, attributes={"a": "x" * 2000})
        for n in range(1, 100_000)
    )
    with tempfile.TemporaryDirectory() as home:
        SpanStore(Path(home)).add([turn])
        while batch := list(itertools.islice(calls, 1000)):
            SpanStore(Path(home)).add(batch)
        for flag in "--json", "--html", "--all":
            words = [sys.executable, "-m", "hookspan", "show", flag]
            with subprocess.Popen(words, env=os.environ | {"HOOKSPAN_HOME": home}, stdout=subprocess.PIPE) as process:
                peak = shown = 0
                for line in process.stdout:
                    shown += b"execute_tool Bash" in line or (b"<b>Bash</b>" in line and b"<summary>" in line)
                    if shown % 1000 == 1:  # More is still to come, so the process is alive.
                        peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            assert (process.returncode, shown) == (0, 99_999)
            yield f"show {flag} of one trace of 100,000 spans, resident MB", peak / 1e6, 200
