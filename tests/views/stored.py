"""Stores spans for a view to show. Times are in seconds."""

import itertools
import json

from hookspan.store.spans import SpanStore, StoredSpan
from support import cli

HOSTILE = (
    "</pre></title></summary>\"'><img src=//127.0.0.1:9/x onerror=document.title='owned'>"
    "<script>document.title='owned'</script>{{ 7 * 7 }}\u202e\x1b]8;;//127.0.0.1:9\x1b\\"
)
HEBREW = "הקובץ main.py נמחק."
JSON_FILE = '{\n  "version": 1.10,\n  "private": "true",\n  "a": 1,\n  "a": 2\n}'
PYTEST = "\n".join(
    [
        "Exit code 1",
        "collecting 10%\rcollecting 50%\r\x1b[Kcollected 80 items\r",
        *(f"tests/test_cart.py::test_{number} \x1b[32mPASSED\x1b[0m" for number in range(79)),
        "\x1b[1m\x1b[31mE   assert 41 == 42\x1b[0m",
        "\x1b[31m==== \x1b[1m1 failed\x1b[0m, \x1b[32m79 passed\x1b[0m\x1b[31m in 3.10s ====\x1b[0m",
    ]
)
_BEGINNING = 1_780_000_000


class Trace:
    """Each span begins when the last one that was added ended, unless it says otherwise."""

    _numbers = itertools.count(1)

    def __init__(self, now=0):
        self.id = f"{next(self._numbers):032x}"
        self.now = now
        self.spans = []

    def add(self, name, parent=None, attributes=None, seconds=1, **fields):
        start, end = (int((_BEGINNING + time) * 1e9) for time in (self.now, self.now + seconds))
        span_id = f"{next(self._numbers):016x}"
        attributes = {"session.id": "session-1", "gen_ai.conversation.id": "session-1", **(attributes or {})}
        parent_id = parent and parent.span_id
        self.spans.append(StoredSpan(self.id, span_id, parent_id, name, start, end, attributes=attributes, **fields))
        return self.spans[-1]

    def turn(self, prompt="Go.", answer="Done.", parent=None, seconds=60, attributes=None, **fields):
        own = {"hookspan.turn.origin": "user", "hookspan.cost.usd": 1.25, "input.value": prompt, "output.value": answer}
        own = {name: value for name, value in (own | (attributes or {})).items() if value is not None}
        return self.add("invoke_agent bot", parent, own, seconds, **fields)

    def chat(self, parent, tokens=1000, cached=900, attributes=None):
        own = {
            "gen_ai.usage.input_tokens": tokens,
            "gen_ai.usage.cache_read.input_tokens": cached,
            "gen_ai.usage.output_tokens": 50,
            "hookspan.chat.cost.usd": 0.02,
        }
        span = self.add("chat opus", parent, own | (attributes or {}))
        self.now += 1
        return span

    def call(self, parent, arguments, result="ok", tool="Bash", failed=False, attributes=None, seconds=1):
        own = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": result,
            "hookspan.tool.outcome": "ok",
        }
        fields = {}
        if failed:
            own |= {"hookspan.tool.outcome": "error", "error.type": "exit_code", "process.exit.code": 1}
            fields = {"failed": True, "description": result[:500]}
        span = self.add(f"execute_tool {tool}", parent, own | (attributes or {}), seconds, **fields)
        self.now += seconds
        return span

    def store(self):
        SpanStore().add(self.spans)


def html(*arguments):
    done = cli("show", "--html", *arguments)
    assert done.exit_code == 0, done.exception
    return done.stdout


def one_failure_among(calls):
    trace = Trace()
    turn = trace.turn("Make the cart's tests pass.", "One test still fails.", seconds=2 * calls)
    for number in range(calls):
        if number == calls // 3:
            miss = {"hookspan.cache.miss_reason": "expired", "hookspan.cache.missed_tokens": 30_000}
            trace.chat(turn, 20_000 + 200 * number, cached=0, attributes=miss | {"hookspan.cache.miss_cost.usd": 0.4})
        else:
            trace.chat(turn, 20_000 + 200 * number, cached=19_000 + 200 * number)
        if number == calls * 2 // 3:
            trace.call(turn, {"command": "pytest --color=yes"}, PYTEST, failed=True)
        else:
            trace.call(turn, {"command": f"cat src/part_{number}.py"}, f"part = {number}")
    trace.store()


def a_bit_of_everything():
    """Three turns below one span of the app."""
    trace = Trace()
    request = trace.add("POST /chat", seconds=400)
    long_prompt = "\n".join(f"Rule {number}: keep the cart's total right." for number in range(400))
    first = trace.turn(long_prompt, HEBREW, parent=request, seconds=30)
    trace.chat(first)
    trace.call(first, {"file_path": "package.json"}, JSON_FILE, tool="Read")
    edit = {
        "file_path": "cart.py",
        "old_string": "def total():\n    return 41",
        "new_string": "def total():\n    return 42",
    }
    trace.call(first, edit, tool="Edit")
    colours = "".join(
        f"\x1b[{code}m{code} \x1b[0m" for code in [*range(1, 10), *range(30, 48), "38;5;226", "38;2;0;0;60"]
    )
    trace.call(first, {"command": "./colours " + "x" * 300}, colours)
    unknown = {"hookspan.tool.outcome": "unknown", "error.type": "no_result"}
    trace.call(first, {"command": "deploy"}, "", failed=True, attributes=unknown)

    trace.now = 100
    second = trace.turn("Run the tests.", parent=request, seconds=120)
    trace.chat(second, 2000)
    guarded = {"hookspan.tool.failed_guards": ["no_rm"]}
    call = trace.call(second, {"command": "pytest --color=yes"}, PYTEST, failed=True, attributes=guarded, seconds=15)
    hook = {"hookspan.hook.event": "PreToolUse", "hookspan.hook.callback": "no_rm", "error.type": "KeyError"}
    trace.add("hook PreToolUse no_rm", call, hook | {"hookspan.hook.failed_open": True}, failed=True, description="'a'")
    sizes = {"hookspan.compact.tokens_before": 150_000, "hookspan.compact.tokens_after": 9000}
    trace.add("compact", second, sizes | {"hookspan.compact.trigger": "auto"})

    trace.now = 300
    retry = {"name": "hookspan.retry", "time": 0, "attributes": {"hookspan.retry.attempt": 1}}
    third = trace.turn(HOSTILE, HOSTILE, parent=request, events=[retry], project=HOSTILE)
    trace.chat(third, 3000, attributes={"hookspan.cache.miss_reason": HOSTILE, HOSTILE: HOSTILE})
    trace.call(third, {"command": HOSTILE}, HOSTILE, tool=HOSTILE, failed=True)
    trace.call(third, {"file_path": HOSTILE, "content": HOSTILE}, tool="Write")
    trace.store()
