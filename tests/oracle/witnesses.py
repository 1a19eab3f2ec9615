"""What happened in a run, as far as anything but hookspan saw it. Times are nanoseconds since the epoch."""

import math
import re
from dataclasses import dataclass, field

MARK = re.compile(
    r"<<((prompt|task|context) [\w ]+)>>"
    r"|<<summary of ([\w ]+)>>"
    r"|<task-id>(\w+)</task-id>"
    r"|file_path\W+[^\"]*/(attached-\d+\.txt)"
)
EXIT_GRACE = 5_000_000_000  # How long the SDK lets the CLI work on after it has closed its input.


@dataclass
class Heard:
    """One thing that a request holds: a `result`, `prompt`, `task`, `context`, `news` of a task, or attached `file`.

    A `summary` stands for a prompt or task that a compaction has replaced, and has its name.
    """

    kind: str
    name: str
    text: str = ""  # Of a result.
    is_error: bool = False


@dataclass
class Exchange:
    """A request to the model and its answer. `purpose` is "chat", "compaction" or "side call".

    `mark` is that of the latest prompt or task in the request. `served` has each block that was sent, with the time.
    With honest counts, `follows` is the number of the exchange whose conversation it goes on with, `changed` is what
    sets it apart from that one, and `lost` is how much of that one's cache it did not get to read.
    """

    number: int
    purpose: str
    mark: str
    agent_id: str | None
    arrived: int
    heard: list[Heard]
    id: str | None = None
    status: int = 200
    usage: dict = field(default_factory=dict)
    stop_reason: str | None = None
    served: list = field(default_factory=list)
    ended: int | None = None
    was_cut: bool = False
    follows: int | None = None
    changed: str | None = None
    lost: int = 0
    stated_reason: str | None = None

    @property
    def counts(self):
        """Input with the cache, output, cache reads and cache writes."""
        read = self.usage["cache_read_input_tokens"]
        written = self.usage["cache_creation_input_tokens"]
        return self.usage["input_tokens"] + read + written, self.usage["output_tokens"], read, written

    @property
    def topic(self):
        """Its mark. After a command that forks, a Stop hook's reason can begin a conversation that has no prompt."""
        if not self.mark and self.heard:
            return self.heard[0].name
        return self.mark

    @property
    def calls(self):
        return [(part, at) for part, at in self.served if part["type"] == "tool_use"]


@dataclass
class Stamp:
    """What a tool left on disk: the word that it was given, and when it ran."""

    word: str
    started: int
    ended: int | None = None


@dataclass
class Witnesses:
    """`stamps` are by call id. `diary` is the app's own: what it sent, read and was called with, each with its time."""

    exchanges: list[Exchange]
    stamps: dict[str, Stamp]
    diary: list[dict]

    def entries(self, kind):
        return [entry for entry in self.diary if entry["kind"] == kind]

    @property
    def results(self):
        return [entry["frame"] for entry in self.entries("read") if entry["frame"]["type"] == "result"]

    @property
    def cost_usd(self):
        """All that the CLI said it had spent."""
        increments = [result.get("model_usage_since_last_result", {}) for result in self.results]
        return sum(model["costUSD"] for increment in increments for model in increment.values())

    @property
    def interrupts(self):
        """When the app asked for each, and when the CLI answered. A busy CLI goes on working in between."""
        answers = [entry["at"] for entry in self.entries("read") if entry["frame"]["type"] == "control_response"]
        asked = [entry["at"] for entry in self.entries("interrupting")]
        return [(at, min((answer for answer in answers if answer > at), default=at)) for at in asked]

    @property
    def killed_at(self):
        return next((entry["at"] for entry in self.entries("killed")), None)

    @property
    def terminated_at(self):
        """When the SDK sent SIGTERM to a CLI that was still at work after the app had left it, if it did."""
        if self.killed_at is None:
            return math.inf
        for closing, closed in zip(self.entries("closing"), self.entries("closed"), strict=False):
            if closing["at"] > self.killed_at and closed["at"] > closing["at"] + EXIT_GRACE:
                return closing["at"] + EXIT_GRACE
        return math.inf


def heard_in(messages):
    heard = []
    for message in messages:
        if message["role"] == "assistant":
            continue
        content = message["content"]
        for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            if block["type"] == "text":
                heard += marks_in(block["text"])
            elif block["type"] == "tool_result":
                text = text_of(block.get("content"))
                heard.append(Heard("result", block["tool_use_id"], text, block.get("is_error", False)))
                heard += marks_in(folded_into(text))
    return heard


def marks_in(text):
    heard = []
    for name, kind, summarised, task_id, file in MARK.findall(text):
        if summarised:
            heard.append(Heard("summary", summarised))
        elif task_id:
            heard.append(Heard("news", task_id))
        elif file:
            heard.append(Heard("file", file))
        else:
            heard.append(Heard(kind, name))
    return heard


def folded_into(result):
    """For a model that takes no system messages in a conversation, the CLI appends them to the last result."""
    return result.partition("<system-reminder>")[2]


def text_of(content):
    if isinstance(content, list):
        return "\n".join(block.get("text", "") for block in content)
    return content or ""
