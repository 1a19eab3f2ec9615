"""Plays a scenario on the real binary, and gathers the witnesses and the trace of each way in."""

import json
import multiprocessing
import os
import shutil
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import claude_agent_sdk
import psutil

from collector import Collector
from hookspan.store.spans import SpanStore, StoredSpan
from hookspan.store.usage import Selection, usage_by
from hookspan.testing import Sandbox
from hookspan.testing._server import LoopbackServer, Response
from oracle import app, tools
from oracle.model import Model
from oracle.plan import NONCE, Plan
from oracle.witnesses import Stamp, Witnesses
from support import cli

# Each app is forked from one process that has done the slow imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["oracle.app", "hookspan.sdk.client", "hookspan.export.providers"])
BINARIES = Path(claude_agent_sdk.__file__).parent / "_bundled"
# `sh hook.sh NAME EVENT SECONDS` prints the answer that the plan has for this hook, event and call.
HOOK_SH = f"""
call=$(grep -o '"tool_use_id":"call_[0-9]*"' | head -1 | cut -d'"' -f4)
sleep "$3"
for file in "$CLAUDE_PROJECT_DIR/answers/$1-$2-$call" "$CLAUDE_PROJECT_DIR/answers/$1-$2-None"; do
    if grep -qs '"fault": "crash"' "$file"; then exit 1; fi
    if grep -qs '"fault": "missing"' "$file"; then exec python3 gone.py; fi
    if [ -f "$file" ]; then sed "s/{NONCE}/$$/" "$file"; exit; fi
done
"""


@dataclass
class Played:
    """`traces` has the spans of each way in, and `complaints` what hookspan logged.

    `overlaps` has the stores that one live way in and the import both wrote to, each as its spans and its bill.
    `first_bills` has, for a store, the `bills_by_grouping` after `import --bill-only` and then after a plain import.
    """

    plan: Plan
    witnesses: Witnesses
    traces: dict[str, list[StoredSpan]]
    overlaps: dict[str, tuple[list[StoredSpan], list[dict]]]
    complaints: list[str]
    first_bills: dict[str, tuple[dict, dict]] = field(default_factory=dict)


def play(scenario, keep_in=None):
    with staged(scenario, keep_in) as stage:
        stage.run_app()
        return stage.gather()


@contextmanager
def staged(scenario, keep_in=None):
    """A stage that is ready for the app. With `keep_in`, the run's folder is copied there, to be looked at."""
    with ExitStack() as stack:
        box = stack.enter_context(Sandbox("unknown until there is a plan"))
        if keep_in:
            stack.callback(shutil.copytree, box.root, keep_in, dirs_exist_ok=True, ignore=shutil.ignore_patterns("tmp"))
        stage = Stage(Plan(scenario, box.workspace), box, stack)
        stage.set_up()
        yield stage


class Stage:
    def __init__(self, plan, box, stack):
        self.plan = plan
        self.box = box
        self._scenario = plan.scenario
        self._stack = stack
        self._model = stack.enter_context(closing(Model(plan)))
        self._diary = box.root / "diary.jsonl"
        self._live_ways = {"both": ["client", "hooks"]}.get(self._scenario.watched_by, [self._scenario.watched_by])
        self._collectors = {}
        if self._scenario.destination == "otlp":
            self._collectors = {way: stack.enter_context(closing(Collector())) for way in self._live_ways}
        self._env = box.env | {
            "ANTHROPIC_BASE_URL": self._model.url,
            "PATH": f"{BINARIES}{os.pathsep}{os.environ['PATH']}",
            "LANG": "C.UTF-8",
        }

    def set_up(self):
        files = self.plan.files | {"work.sh": tools.WORK_SH, "hook.sh": HOOK_SH}
        for (hook, event, call_id), answer in self.plan.answers.items():
            files[f"answers/{hook}-{event}-{call_id}"] = json.dumps(answer)
        if self._scenario.guards in ("command", "http"):
            files[".claude/settings.json"] = json.dumps({"hooks": self._guards_in_settings()})
        if self._scenario.option == "prompt hook":
            hook = {"type": "prompt", "prompt": "Is the work done?"}
            files[".claude/settings.local.json"] = json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}})
        if self._scenario.option == "broken prompt hook":
            group = {"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Is this command safe?"}]}
            files[".claude/settings.local.json"] = json.dumps({"hooks": {"PreToolUse": [group]}})
        for name, text in files.items():
            path = self.box.workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        for way in "client", "hooks", "import":
            self._configure(way)
        if "hooks" in self._live_ways:
            self._install_hooks()

    def run_app(self):
        collector = self._collectors.get("client")
        env = self._env | {"HOOKSPAN_HOME": str(self._home("client"))}
        process = PROCESSES.Process(target=app.main, args=(self.plan, env, self._diary, collector and collector.url))
        process.start()
        process.join()
        self._wait_for_the_rest()
        was_killed = self._scenario.ending != "closes" and process.exitcode < 0
        assert process.exitcode == 0 or was_killed, (self.box.root / "app.stderr").read_text()

    def gather(self):
        if "hooks" in self._live_ways:
            self._hookspan("hooks", "flush")
        traces = {way: self._spans_of(way) for way in self._live_ways}
        first_bills = {"import": self._import_in_two_steps("import")}
        traces["import"] = _all_spans(self._home("import"))
        overlaps = {}
        for way in self._live_ways if not self._collectors else ():
            first_bills[f"{way}, then import"] = self._import_in_two_steps(way)
            overlaps[f"{way}, then import"] = self._contents(way)
            shutil.copytree(self._home("import"), self._home(f"import-{way}"))
            SpanStore(self._home(f"import-{way}")).add(traces[way])
            if self._scenario.ending != "closes":  # What a killed app stored is partial until the next import.
                self._hookspan(f"import-{way}", "import")
            overlaps[f"import, then {way}"] = self._contents(f"import-{way}")
        diary = [json.loads(line) for line in self._diary.read_text().splitlines()]
        witnesses = Witnesses(self._model.exchanges, self._stamps(), diary)
        return Played(self.plan, witnesses, traces, overlaps, self._complaints(), first_bills)

    def _import_in_two_steps(self, way):
        self._hookspan(way, "import", "--bill-only")
        without_traces = bills_by_grouping(self._home(way))
        self._hookspan(way, "import")
        return without_traces, bills_by_grouping(self._home(way))

    def _home(self, way):
        return self.box.root / "hookspan" / way

    def _configure(self, way):
        lines = ["[policy]", f"content = {json.dumps(self._scenario.content)}"]
        if way == "hooks" and way in self._collectors:
            lines.insert(0, f'endpoint = "{self._collectors[way].url}"')
        self._home(way).mkdir(parents=True)
        (self._home(way) / "config.toml").write_text("\n".join(lines))

    def _hookspan(self, way, *arguments):
        with mock.patch.dict(os.environ, self._env | {"HOOKSPAN_HOME": str(self._home(way))}, clear=True):
            done = cli(*arguments)
        assert done.exit_code == 0, (done.output, done.exception)
        return done.stdout

    def _install_hooks(self):
        """They stand aside for a traced client. Here they must not, so that one run gives all three traces."""
        self._hookspan("hooks", "setup-hooks", "--agent", "claude")
        path = self.box.home / ".claude" / "settings.json"
        settings = json.loads(path.read_text())
        for groups in settings["hooks"].values():
            (hook,) = groups[0]["hooks"]
            hook["command"] = f"unset HOOKSPAN_TRACED; {hook['command']}"
        path.write_text(json.dumps(settings))

    def _guards_in_settings(self):
        url = self._stack.enter_context(closing(LoopbackServer(self._answer_http_hook))).url

        def group(name, event, seconds=0):
            if self._scenario.guards == "http":
                return {"hooks": [{"type": "http", "url": f"{url}/{name}/{seconds}"}]}
            return {
                "hooks": [{"type": "command", "command": f'sh "$CLAUDE_PROJECT_DIR"/hook.sh {name} {event} {seconds}'}]
            }

        hooks = {event: [group("guard", event)] for event in app.GUARDED_EVENTS}
        hooks["PreToolUse"].append(group("rewriter", "PreToolUse", app.REWRITER_SECONDS))
        return hooks

    def _answer_http_hook(self, request):
        _, name, seconds = request.path.split("/")
        payload = json.loads(request.body)
        time.sleep(float(seconds))
        try:
            answer = app.answer_of(self.plan, name, payload["hook_event_name"], payload.get("tool_use_id"))
        except app.BrokenHookError:
            return Response([b"It broke."], status=500)
        return Response([json.dumps(answer).encode()])

    def _wait_for_the_rest(self):
        """The CLI outlives an app that is killed, and a flush outlives the CLI."""
        deadline = time.monotonic() + app.PATIENCE_SECONDS
        while running := self._processes():
            assert time.monotonic() < deadline, running
            time.sleep(0.1)

    def _processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.box.home):
                    found.append(process.cmdline())
        return found

    def _spans_of(self, way):
        if way in self._collectors:
            return list({span.span_id: span for span in map(_as_stored, self._collectors[way].spans)}.values())
        return _all_spans(self._home(way))

    def _contents(self, way):
        bill = json.loads(self._hookspan(way, "usage", "--json"))
        return _all_spans(self._home(way)), bill

    def _stamps(self):
        stamps = {}
        for path in self.box.workspace.glob("*.started"):
            word, _, started = path.read_text().partition(" ")
            ended = path.with_suffix(".ended")
            if started:  # Else the command was stopped just then.
                stamps[path.stem] = Stamp(word, int(started), int(ended.read_text() or 0) if ended.exists() else None)
        for path in self.box.workspace.glob("*.written"):
            written = path.stat().st_mtime_ns
            stamps[path.stem] = Stamp(path.read_text(), written, written)
        return stamps

    def _complaints(self):
        logs = [self.box.root / "app.stderr", self._home("hooks") / "hooks.log"]
        lines = [line for log in logs if log.exists() for line in log.read_text().splitlines()]
        return [line for line in lines if "hookspan met a fault" in line or "failed:" in line or "session" in line]


def bills_by_grouping(home):
    database = SpanStore(home).database
    groupings = "day", "model", "project", "session", "agent", "user", "subagent", "skill", "gen_ai.agent.name"
    return {by: usage_by(database, by, Selection()) for by in groupings}


def _all_spans(home):
    return list(SpanStore(home).spans("1 ORDER BY start"))


def _as_stored(span):
    def plain(value):
        inner = getattr(value, value.WhichOneof("value"))
        return [plain(each) for each in inner.values] if value.HasField("array_value") else inner

    return StoredSpan(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex() or None,
        name=span.name,
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        failed=span.status.code == span.status.STATUS_CODE_ERROR,
        attributes={pair.key: plain(pair.value) for pair in span.attributes},
    )
