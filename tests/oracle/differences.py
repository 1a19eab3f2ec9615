"""The findings that a way in cannot avoid. docs/reference/ways-in.md repeats the list, and a test compares the two."""

from collections.abc import Callable
from dataclasses import dataclass

from oracle.plan import PlannedCall

# How the result of an interrupted call begins.
STOPPED_BY_A_PERSON = "The user doesn't want"
STOPPED_BY_A_REFUSAL = "Interrupted: the response that made this tool call was stopped"


@dataclass(frozen=True)
class Difference:
    """`text` is the manual's. It excuses findings of these `kinds` on these `ways`, in runs where it `applies`."""

    text: str
    ways: tuple[str, ...]
    kinds: tuple[str, ...]
    applies: Callable


def is_lost_with_the_app(finding, played):
    """SIGKILL also loses what was waiting to be exported. SIGTERM loses only the rest of the turn that was running."""
    witnesses = played.witnesses
    if witnesses.killed_at is None:
        return False
    if played.plan.scenario.ending == "SIGKILL" or finding.about is None:
        return True
    prompts = [entry["at"] for entry in witnesses.entries("wrote") if entry["frame"]["type"] == "user"]
    return _exchange_of(finding.about, played).arrived > prompts[-1]


def was_rewritten_by_a_callback(finding, played):
    scenario = played.plan.scenario
    return scenario.guards.startswith("callback") or finding.about.call.treatment == "approver rewrites"


def is_a_callbacks_silent_failure(finding, played):
    leaves_a_record = finding.about.call.treatment in ("partial mask", "invalid rewrite", "approver crashes")
    return played.plan.scenario.guards.startswith("callback") and not leaves_a_record


def is_a_subagents_failed_reader(finding, played):
    planned = finding.about
    is_failed_reader = planned.call.tool == "reading in-process" and planned.call.fails
    return is_failed_reader and _exchange_of(planned, played).mark.startswith("task")


def was_interrupted(finding, played):
    is_stopped = _result_of(finding.about, played).startswith((STOPPED_BY_A_PERSON, STOPPED_BY_A_REFUSAL))
    is_of_prompt_hook = finding.detail.endswith("{'prompt'}")  # That is in a settings file, whatever the guards are.
    return is_stopped and (is_of_prompt_hook or not played.plan.scenario.guards.startswith("callback"))


def was_stopped_by_a_refusal(finding, played):
    saw_the_rewrite = finding.way == "client" and played.plan.scenario.guards.startswith("callback")
    return _result_of(finding.about, played).startswith(STOPPED_BY_A_REFUSAL) and not saw_the_rewrite


def has_unlisted_model(finding, played):
    return played.plan.scenario.model == "local-llama"


def has_unpriced_chat(finding, played):
    return has_unlisted_model(finding, played) and (finding.way == "hooks" or finding.kind == "other cost has no cause")


def has_cost_that_only_the_cli_knows(finding, played):
    exchanges = played.witnesses.exchanges
    has_uncounted = any(exchange.purpose == "side call" or exchange.was_cut for exchange in exchanges)
    return has_uncounted or played.witnesses.entries("interrupting") or has_unlisted_model(finding, played)


def may_begin_afresh(finding, played):
    is_reconnected = any(turn.before in ("resume", "fork") for turn in played.plan.scenario.turns[1:])
    return finding.way == "hooks" or is_reconnected


def has_uncounted_in_a_fork(finding, played):
    has_fork = any(turn.before == "fork" for turn in played.plan.scenario.turns[1:])
    return has_fork and has_cost_that_only_the_cli_knows(finding, played)


def has_an_older_model(finding, played):
    scenario = played.plan.scenario
    return scenario.model != "default" or any(turn.before == "another model" for turn in scenario.turns)


DIFFERENCES = (
    Difference(
        "With an older model, the CLI may send the news of a background task ahead of the prompt in the same request. "
        "The chat's input shows the two in the order of the log instead.",
        ways=("client", "hooks", "import"),
        kinds=("a task's news is out of order",),
        applies=has_an_older_model,
    ),
    Difference(
        "When the first process of a forked session exits, the totals that it logs include the parent session's. An "
        "import cannot use them, so its bill lacks that process's side calls and the CLI's guess for a stream that "
        "broke off.",
        ways=("import",),
        kinds=("turns do not add up to the CLI's cost",),
        applies=has_uncounted_in_a_fork,
    ),
    Difference(
        "A turn can leave input unsent, such as the result of an interrupted call. That input is missing from the "
        "next turn's first chat if the next turn is in a new process, or if the hooks had already delivered the "
        "earlier turn.",
        ways=("client", "hooks"),
        kinds=("a chat lacks what an earlier turn left",),
        applies=may_begin_afresh,
    ),
    Difference(
        "A client that is killed, or closed in the middle of a turn, misses some of what the CLI does afterwards. "
        "SIGKILL also loses the spans that had not been exported yet. `hookspan import` adds both to the local store.",
        ways=("client",),
        kinds=(
            "a response has no chat",
            "a chat has wrong tokens",
            "a chat has wrong times",
            "a chat has a wrong ending",
            "a chat has a wrong input",
            "a chat lacks what an earlier turn left",
            "a chat has a wrong output",
            "a call has no span",
            "a call has a wrong input",
            "a call has a wrong outcome",
            "a call has a wrong result",
            "a call is too short",
            "a call starts too early",
            "a chat has a wrong cache miss",
            "a cache miss has a wrong cost",
            "a result has a wrong size",
            "a call has a wrong repeat number",
            "a failed guard is not reported",
            "a callback has not one span",
            "a span's parent is missing",
            "a chat is under the wrong agent",
            "a call is under the wrong agent",
            "parts do not add up to the turns",
            "turns do not add up to the tokens served",
        ),
        applies=is_lost_with_the_app,
    ),
    Difference(
        "The log says that an SDK callback or an approver changed a call's input, but not to what. An import then "
        "leaves the arguments out, and so do the hooks if the call was interrupted.",
        ways=("import", "hooks"),
        kinds=("a rewritten input is not known",),
        applies=was_rewritten_by_a_callback,
    ),
    Difference(
        "The log does not have an SDK callback's answer. An import and the hooks therefore report a callback as failed "
        "only if the CLI complained of its rewrite or its mask, or if it is `can_use_tool`.",
        ways=("import", "hooks"),
        kinds=("a failed guard is not reported",),
        applies=is_a_callbacks_silent_failure,
    ),
    Difference(
        "When a call is interrupted, the CLI may leave its hooks out of the log. A hook from a settings file that "
        "failed on that call is then not reported. If one rewrote the input, the span has no arguments.",
        ways=("client", "hooks", "import"),
        kinds=("a failed guard is not reported", "a rewritten input is not known"),
        applies=was_interrupted,
    ),
    Difference(
        "When the model's own refusal stops a call that is running, the CLI does not say whether its input had been "
        "rewritten. The span has the model's input, unless a client saw the callback that changed it.",
        ways=("client", "hooks", "import"),
        kinds=("a call has a wrong input",),
        applies=was_stopped_by_a_refusal,
    ),
    Difference(
        "The log does not say whether a subagent's failed MCP call ran beside others. Unless that subagent has used "
        "the tool with success before, an import takes the call to have waited for them, and may start it too late.",
        ways=("import",),
        kinds=("a call starts too late",),
        applies=is_a_subagents_failed_reader,
    ),
    Difference(
        "Claude Code tells the command hooks its cost only as it exits. A turn that they deliver before then has an "
        "estimate. The estimate leaves out side calls, the CLI's guess for a stream that broke off, and any model "
        "that has no list price.",
        ways=("hooks",),
        kinds=("turns do not add up to the CLI's cost", "turns do not add up to the tokens served"),
        applies=has_cost_that_only_the_cli_knows,
    ),
    Difference(
        "A model that has no list price is priced from the CLI's first bill. A chat that is exported before that bill "
        "has no cost of its own, and counts toward its turn's other cost. The hooks give such a turn no total.",
        ways=("client", "hooks"),
        kinds=("other cost has no cause", "parts do not add up to the turns"),
        applies=has_unpriced_chat,
    ),
)


def unavoidable(finding, played):
    return any(
        finding.way in difference.ways and finding.kind in difference.kinds and difference.applies(finding, played)
        for difference in DIFFERENCES
    )


def _result_of(call, played):
    """What the model got of it, if anything."""
    heard = [each for exchange in played.witnesses.exchanges for each in exchange.heard]
    return next((each.text for each in heard if (each.kind, each.name) == ("result", call.id)), "")


def _exchange_of(about, played):
    if not isinstance(about, PlannedCall):
        return about
    exchanges = played.witnesses.exchanges
    return next(exchange for exchange in exchanges if any(part["id"] == about.id for part, _ in exchange.calls))
