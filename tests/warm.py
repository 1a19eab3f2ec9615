"""Runs code in a Python process of its own, without the second that it takes to import OpenTelemetry.

One process imports the libraries, and forks for each run. The child is no `multiprocessing` worker: it has the test's
environment, runs the code as its main module, and exits as any script does, through its exit handlers.
"""

import atexit
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

PRELOADED = (
    "export.providers export.metrics export.encoding export.otlp.over_http export.local export.expiring sdk.keywords"
)


def run_warm(code, *arguments, **env):
    """Like `support.run_python`, one run at a time. Use that one where it matters what has been imported."""
    parent = _parent()
    with tempfile.TemporaryDirectory() as folder:
        job = {"code": textwrap.dedent(code), "arguments": list(map(str, arguments)), "env": os.environ | env}
        print(json.dumps(job | {"folder": folder, "cwd": os.getcwd()}), file=parent.stdin, flush=True)
        status = int(parent.stdout.readline())
        printed = [Path(folder, name).read_text() for name in ("stdout", "stderr")]
    return subprocess.CompletedProcess(job["arguments"], status, *printed)


@functools.cache
def _parent():
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HOOKSPAN_", "OTEL_"))}
    parent = subprocess.Popen(
        [sys.executable, "-c", "import warm; warm._serve()"],
        env=env | {"PYTHONPATH": str(Path(__file__).parent)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(parent.communicate)
    return parent


def _serve():
    import gc

    for name in PRELOADED.split():
        __import__(f"hookspan.{name}")
    gc.freeze()  # Else each child would copy and sweep all of that as it exits.
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            _become(json.loads(line))
            return
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become(job):
    signal.alarm(120)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, name in (1, "stdout"), (2, "stderr"):
        os.dup2(os.open(Path(job["folder"], name), os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(job["env"])
    os.chdir(job["cwd"])
    sys.argv[1:] = job["arguments"]
    exec(job["code"], vars(sys.modules["__main__"]))
