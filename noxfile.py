"""`nox` runs lint, the docs, the tests on each pinned SDK, and the install check. `nox --list` shows the rest."""

import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.error_on_missing_interpreters = False
nox.options.sessions = ["lint", "docs", "tests", "oldest", "install"]

# uv compiles nothing, and without a cache each of the tests' many processes would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
PINS = json.loads((ROOT / "pins.json").read_text())
SDKS = PINS["claude-agent-sdk"]
OLDEST_SDK, *_, NEWEST_SDK = SDKS
PYTHONS = nox.project.python_versions(PROJECT)


def in_folder(folder, *names):
    return [f"tests/{folder}/test_{name}.py" for name in names]


# Every test runs on the newest pin. To keep CI short, the other set-ups run those that they are likeliest to break.
PER_SDK = [*in_folder("recorded", "replay"), *in_folder("sdk", "guards", "hooks", "outcomes", "tokens_and_cost")]
ON_OLDEST_SDK = [
    *PER_SDK,
    *in_folder("sdk", "endings", "harmless", "parents", "time", "traced_agent", "wrappers"),
    *in_folder("agents", "terminal"),
    *in_folder("backtest", "payloads"),
]
ON_OLDEST_PYTHON = [
    *("tests/files", "tests/history", "tests/privacy", "tests/test_tracker.py"),
    *in_folder("agents", "setup", "timeline"),
    "tests/agents/test_hook.py::test_a_turn_joins_the_trace_that_its_agent_was_started_in",
    "tests/agents/test_hook.py::test_recorded_payloads_alone_give_a_true_trace",
    *in_folder("export", "configure", "delivery", "encoding", "scrubbing", "store"),
    *in_folder("sdk", "harmless", "hooks", "metrics", "pace"),
    "--deselect=tests/export/test_delivery.py::test_a_server",
]
ON_MIDDLE_SDK = [
    *PER_SDK,
    *in_folder("backtest", "payloads"),
    "tests/agents/test_real.py::test_other_command_hooks_get_spans_and_doctor_finds_the_broken_ones[claude]",
]
TESTS_OF = dict.fromkeys(SDKS, ON_MIDDLE_SDK) | {OLDEST_SDK: ON_OLDEST_SDK, NEWEST_SDK: []}


def install(session, sdk, *more, group="test"):
    pin = [f"claude-agent-sdk=={sdk}", *SDKS.get(sdk, [])] if sdk else []
    session.install("-e", ".", *pin, *nox.project.dependency_groups(PROJECT, group), *more)


def pytest(session, *arguments, **options):
    # Most tests wait for the binary, so there are more workers than cores.
    session.run("pytest", "-q", "-n", str(min(8, (os.cpu_count() or 1) + 2)), *arguments, **options)


def scratch_path(session, name):
    """Not in `create_tmp`, which moves TMPDIR into this checkout. Some tests need a folder that is in none."""
    return Path(session.virtualenv.location).absolute() / name


def side_environment(session, *packages):
    """For what must not share the session's own. The session needs uv."""
    folder = scratch_path(session, "side")
    session.run("uv", "venv", "-q", "--allow-existing", "--python", sys.executable, str(folder))
    session.run("uv", "pip", "install", "-q", "--python", str(folder), *packages)
    return folder


def from_npm(session, name):
    """The folder of its commands."""
    folder = session.cache_dir.absolute() / name
    session.run(
        "npm", "install", "--no-audit", "--no-fund", "--prefix", str(folder), PINS[name], external=True, silent=True
    )
    return folder / "node_modules" / ".bin"


def interpreter(version):
    """A Python of this version that really starts (pyenv's shims may not), or False."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in filter(None, [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]):
        if subprocess.run([path, "-V"], capture_output=True).returncode == 0:
            return str(path)
    return False


@nox.session
def lint(session):
    """ruff on all code, strict mypy on the source, and the layers of its imports."""
    install(session, NEWEST_SDK, group="lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def docs(session):
    """Builds the manual as a site in build/site, and fails on a broken link or anchor."""
    session.install(*nox.project.dependency_groups(PROJECT, "docs"))  # The docstrings are read without an import.
    # Two plugins print notices about MkDocs 2, which the group's pin keeps out.
    session.run("mkdocs", "build", env={"NO_MKDOCS_2_WARNING": "1", "DISABLE_MKDOCS_2_WARNING": "true"})


def python_for(sdk):
    """The newest SDK runs on the newest Python, where that is installed. None is the Python that runs nox."""
    return (interpreter(PYTHONS[-1]) or None) if sdk == NEWEST_SDK else None


@nox.session
@nox.parametrize("python,sdk", [(python_for(sdk), sdk) for sdk in SDKS], ids=list(SDKS))
def tests(session, sdk):
    """The tests, on a pinned SDK with its own binary."""
    install(session, sdk, *(["playwright"] if sdk == NEWEST_SDK else []))
    if sdk == NEWEST_SDK and shutil.which("npm"):
        session.env["PATH"] = f"{from_npm(session, 'prettier')}{os.pathsep}{os.environ['PATH']}"
    pytest(session, *(session.posargs or TESTS_OF[sdk]))


@nox.session(python=python_for(NEWEST_SDK), reuse_venv=True)
def quick(session):
    """The tests that need no binary, which must cover 90% of the lines of the shared rules and of each driver."""
    install(session, NEWEST_SDK, "pytest-cov")
    starts = scratch_path(session, "starts")
    starts.unlink(missing_ok=True)
    replace_the_binary(session, starts)
    folders = [f"src/hookspan/{package}" for package in ("turns", "sdk", "hooks")]
    covered = [f"--cov={folder}" for folder in folders]
    report = "--cov-report=term:skip-covered"
    # Python 3.12 and later can measure lines at almost no cost. Older ones fall back, with a warning.
    env = {"COVERAGE_CORE": "sysmon", "COVERAGE_FILE": str(starts.with_name("coverage"))}
    try:
        pytest(session, "-m", "not binary", "--dist=worksteal", *covered, report, *session.posargs, env=env)
    finally:
        if starts.exists():
            session.error(f"These tests start the binary, so they need @pytest.mark.binary:\n{starts.read_text()}")
    if session.posargs:  # They may have chosen only some of the tests.
        return
    for folder in folders:
        limit = "--fail-under=90", "--precision=2"
        session.run("coverage", "report", f"--include={folder}/*", "--format=total", *limit, env=env)


@nox.session(python=python_for(NEWEST_SDK), reuse_venv=True)
def soak(session):
    """The oracle, on new scenarios: `nox -s soak -- 200`. A second number is the first seed, to play some again."""
    if not 1 <= len(session.posargs) <= 2 or not all(argument.isdecimal() for argument in session.posargs):
        session.error("Say how many scenarios, and perhaps the first seed: nox -s soak -- 200")
    count, *given_seed = session.posargs
    first_seed = given_seed[0] if given_seed else random.randrange(10**9)
    session.log(f"The seeds begin at {first_seed}.")
    install(session, NEWEST_SDK)
    pytest(
        session,
        "tests/oracle/test_oracle.py::test_a_generated_run_is_traced_truly",
        "--exitfirst",
        "--override-ini=faulthandler_timeout=0",  # Shrinking a failure takes minutes.
        env={"ORACLE_SEEDS": f"{first_seed}:{count}"},
    )


def replace_the_binary(session, starts):
    """tests/binaries.py sees only what pytest's own process starts. This stand-in notes a start by any process."""
    (binary,) = Path(session.virtualenv.location).glob("lib/*/site-packages/claude_agent_sdk/_bundled/claude")
    binary.unlink()  # It may be a hard link into uv's cache, which must not be written to.
    binary.write_text(f'#!/bin/sh\necho "$PYTEST_CURRENT_TEST" >> {shlex.quote(str(starts))}\nexit 1\n')
    binary.chmod(0o755)


@nox.session(python=interpreter(PYTHONS[0]))
def oldest(session):
    """The tests, on the oldest Python, the lowest OpenTelemetry and mcp 1.x."""
    if not session.python:
        session.skip(f"Python {PYTHONS[0]} is not installed")
    lowest = [need.replace(">=", "==") for need in PROJECT["project"]["dependencies"] if "opentelemetry" in need]
    install(session, NEWEST_SDK, "mcp<2", "setuptools<81", *lowest)
    pytest(session, *(session.posargs or ON_OLDEST_PYTHON))


@nox.session(name="install")
@nox.parametrize("source", ["wheel", "git"], ids=["wheel", "git"])
def installed(session, source):
    """The demo, installed from a wheel or a git URL and run outside the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        if source == "wheel":
            session.install("build")
            session.run("python", "-m", "build", "--wheel", "--outdir", folder, silent=True)
        session.install(str(next(Path(folder).glob("*.whl"))) if source == "wheel" else f"git+{ROOT.as_uri()}")
        env = {"HOOKSPAN_HOME": folder, **{name: None for name in os.environ if name.startswith("OTEL_")}}
        with session.chdir(folder):
            shown = session.run("hookspan", "demo", env=env, silent=True)
    for expected in (
        "Exit code 7",
        "denied by guard",
        "its guard failed: no_secrets",
        "invoke_agent general-purpose",
        "loop x3",
        "Dropped fields: cwd",
    ):
        if expected not in shown:
            session.error(f"The demo did not print {expected!r}:\n{shown}")


@nox.session
def record(session):
    """Records the cassettes of one SDK version: `nox -s record -- 0.2.205`."""
    if not session.posargs:
        session.error("Name the version: nox -s record -- 0.2.205")
    install(session, session.posargs[0])
    recorders = "tests/recorded/test_replay.py", "tests/recorded/test_recorder.py"
    pytest(session, *recorders, "--record-mode=rewrite", *session.posargs[1:])
    pytest(session, "tests/recorded/test_frames.py", "--rewrite-snapshots")
    session.run("python", "-m", "recorded.drift", env={"PYTHONPATH": "tests"})
    pytest(session, "tests/recorded/test_drift.py")


@nox.session(reuse_venv=False)
def latest(session):
    """The tests, on the newest SDK. It is recorded into a scratch folder first, so that drift shows."""
    install(session, None)
    with tempfile.TemporaryDirectory() as folder:
        env = {"HOOKSPAN_CASSETTES": shutil.copytree(ROOT / "cassettes", f"{folder}/cassettes")}
        env["HOOKSPAN_RECORD_API_KEY"] = None
        pytest(session, "tests/recorded/test_replay.py", "--record-mode=rewrite", env=env)
        pytest(session, *session.posargs, env=env)


@nox.session
def backends(session):
    """Sends real runs to Arize Phoenix, Rotel and Prometheus. The last must be installed: apt has it."""
    install(session, NEWEST_SDK, "uv", PINS["rotel"], "opentelemetry-exporter-prometheus>=0.60b0")
    phoenix = side_environment(session, *PINS["phoenix"])
    env = {"PHOENIX_COMMAND": str(phoenix / "bin" / "phoenix")}
    session.run("pytest", "-q", "tests/backends", *session.posargs, env=env)


@nox.session
def agents(session):
    """Runs the pinned agent CLIs through their hooks. Needs npm. `-- --record-mode=rewrite` records their payloads."""
    install(session, NEWEST_SDK)
    folder = session.cache_dir.absolute() / "agents"
    for name, package in PINS["agents"].items():
        options = "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", str(folder / name)
        session.run("npm", "install", *options, package, external=True, silent=True)
    chosen = session.posargs or ["-k", "not claude"]  # `tests` has run Claude Code, which comes with the SDK.
    pytest(session, "tests/agents/test_real.py", *chosen, env={"HOOKSPAN_AGENTS_FOLDER": str(folder)})


@nox.session
def bench(session):
    """The benchmarks, or those named: `nox -s bench -- cpu gate`. The peers get an environment of their own."""
    install(session, NEWEST_SDK, "uv")
    peers = side_environment(session, f"claude-agent-sdk=={NEWEST_SDK}", *PINS["peers"])
    session.env["PATH"] = f"{from_npm(session, 'ccusage')}{os.pathsep}{os.environ['PATH']}"
    session.run("python", "benchmarks/run.py", *session.posargs, env={"PEERS_PYTHON": str(peers / "bin" / "python")})
