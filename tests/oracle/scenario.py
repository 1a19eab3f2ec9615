"""What a run consists of. Every field's default is the plainest choice, which is what a failure shrinks toward."""

from dataclasses import dataclass, fields

from hypothesis import strategies as st


class Terse:
    """Prints only the fields that differ from their defaults, so that a scenario can be pasted into a test."""

    def __repr__(self):
        given = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(given)})"


@dataclass(frozen=True, repr=False)
class Call(Terse):
    """One use of a tool. `treatment` is what the scenario's hooks, if it has any, do about it."""

    tool: str = "command"
    seconds: float = 0
    fails: bool = False
    treatment: str = "none"


@dataclass(frozen=True, repr=False)
class Subagent(Terse):
    """A call that starts a subagent. With `continued`, the next response sends it one more message."""

    kind: str = "general-purpose"
    responses: tuple = ()
    background: bool = False
    continued: bool = False


@dataclass(frozen=True, repr=False)
class Response(Terse):
    """One answer of the model. `pause` passes between its blocks, so that tools run while it still streams.

    With `comments`, a text follows its first call.
    `cache` is what befalls the prompt cache before it, if the scenario has one. After it, the model runs one failing
    command `loops` times.
    """

    calls: tuple = ()
    text: bool = False
    comments: bool = False
    thinks: bool = False
    searches: bool = False
    pause: float = 0
    trouble: str = "none"
    pricing: str = "list"
    cache: str = "kept"
    loops: int = 0


@dataclass(frozen=True, repr=False)
class Turn(Terse):
    """A prompt and the responses to it, after which the model gives a last answer of its own accord.

    `before` happens between the previous turn and this one, and `meanwhile` as soon as the model has begun to answer.
    """

    responses: tuple = ()
    prompt: str = "text"
    before: str = "nothing"
    meanwhile: str = "nothing"
    stop_is_refused: bool = False


@dataclass(frozen=True, repr=False)
class Scenario(Terse):
    """`watched_by` names the live ways in. The logs are always imported afterwards.

    `guards` is the type of the hooks that give the calls their treatment; "callback before" has only PreToolUse ones.
    `observed` are the events that have a callback which only looks on. The app has a `can_use_tool` if it `approves`.
    `option` is one more way in which the SDK or the settings are set up. Unless `counts` are "made up", they follow
    the size of each request, and a prompt cache.
    """

    turns: tuple = (Turn(),)
    watched_by: str = "client"
    guards: str = "none"
    observed: tuple = ()
    approves: bool = False
    adds_context: bool = False
    model: str = "default"
    gateway: str = "none"
    counts: str = "made up"
    partial_messages: bool = False
    option: str = "none"
    content: bool = True
    destination: str = "store"
    ending: str = "closes"
    ends_after: float = 0  # For an app that does not wait: the seconds from the last turn's first block.


TOOLS = ("command", "reading command", "Read", "Write", "background command")
TOOLS += ("in-process", "reading in-process", "stdio", "question", "unknown", "invalid")
TREATMENTS = ("deny", "allow", "ask", "rewrite", "ask and rewrite", "mask", "context")
TREATMENTS += ("allow a rewrite", "ask and allow a rewrite", "approver denies", "approver rewrites")
TREATMENTS += ("misspelt denial", "flat context", "partial mask", "invalid rewrite")
TREATMENTS += ("guard crashes", "script is missing", "approver crashes")
SUBAGENTS = ("general-purpose", "Explore", "custom", "fork", "skill", "workflow")
TROUBLES = ("overloaded", "rate limited", "cut", "max_tokens", "stop_sequence", "refusal", "pause_turn", "bad request")
PRICINGS = ("fast", "us", "fairly long", "long")
MODELS = ("claude-opus-4-6", "claude-sonnet-4-5[1m]", "claude-haiku-5-5", "local-llama")
MODELS += ("claude-opus-5.5", "us.anthropic.claude-sonnet-4-20250514-v1:0")
OPTIONS = ("max_turns", "structured output", "fallback model", "accept edits", "prompt hook", "broken prompt hook")
BETWEEN_TURNS = ("/compact", "/compact in vain", "/clear", "resume", "fork", "another model", "a blocked prompt")
BETWEEN_TURNS += ("a deferred call",)
GATEWAYS = ("late usage", "one message id", "renames the model")
EVENTS = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "PermissionRequest")
EVENTS += ("SubagentStart", "SubagentStop", "Stop", "PreCompact")


def mostly(plain, *others, share=0.6):
    """`plain` in about that share of draws, so that most runs have a few oddities and not all of them."""
    repeats = max(1, round(len(others) * share / (1 - share)))
    return st.sampled_from([plain] * repeats + list(others))


def tuples(elements, most, least=0):
    return st.lists(elements, min_size=least, max_size=most).map(tuple)


def calls():
    return st.builds(
        Call,
        tool=mostly(*TOOLS, share=0.35),
        seconds=mostly(0, 0.6),
        fails=mostly(False, True, share=0.8),
        treatment=mostly("none", *TREATMENTS, share=0.4),
    )


def subagents(depth):
    return st.builds(
        Subagent,
        kind=mostly(*SUBAGENTS, share=0.3),
        responses=tuples(responses(depth + 1), most=2),
        background=st.booleans(),
        continued=mostly(False, True, share=0.8),
    )


def responses(depth=0):
    """`depth` is 0 for the main agent. Subagents nest two deep."""
    call = calls()
    if depth < 2:
        call = mostly("call", "subagent", share=0.8).flatmap({"call": call, "subagent": subagents(depth)}.get)
    return st.builds(
        Response,
        calls=tuples(call, least=1, most=3),
        text=st.booleans(),
        comments=mostly(False, True, share=0.85),
        thinks=mostly(False, True, share=0.8),
        searches=mostly(False, True, share=0.9),
        pause=mostly(0, 0.15, share=0.8),
        trouble=mostly("none", *TROUBLES, share=0.75),
        pricing=mostly("list", *PRICINGS, share=0.8),
        cache=mostly("kept", "lost", "partly lost", "lost, and the API says why", share=0.7),
        loops=mostly(0, 2, share=0.85),
    )


def turns():
    return st.builds(
        Turn,
        responses=tuples(responses(), least=1, most=3),
        prompt=mostly("text", "attaches a file", "blocks", "forking command", share=0.7),
        before=mostly("nothing", *BETWEEN_TURNS, share=0.5),
        meanwhile=mostly("nothing", "another prompt", "interrupt", share=0.7),
        stop_is_refused=mostly(False, True, share=0.85),
    )


def scenarios():
    return st.builds(
        Scenario,
        turns=tuples(turns(), least=1, most=3),
        watched_by=st.sampled_from(["client", "hooks", "both"]),
        guards=mostly("none", "callback", "callback before", "command", "http", share=0.3),
        observed=st.lists(st.sampled_from(EVENTS), unique=True, max_size=5).map(tuple),
        approves=st.booleans(),
        adds_context=mostly(False, True),
        model=mostly("default", *MODELS),
        gateway=mostly("none", *GATEWAYS, share=0.75),
        counts=mostly("honest", "made up", "never cached", share=0.7),
        partial_messages=mostly(False, True, share=0.8),
        option=mostly("none", *OPTIONS, share=0.7),
        content=mostly(True, False, share=0.85),
        destination=mostly("store", "otlp", share=0.8),
        ending=mostly("closes", "leaves", "SIGTERM", "SIGKILL", share=0.85),
        ends_after=mostly(0, 1.5),
    )
