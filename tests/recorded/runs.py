"""The scenarios that are recorded. Each is watched by both live ways, so that one run gives all three traces."""

from functools import partial

from oracle.scenario import EVENTS, Call, Response, Scenario, Subagent, Turn

scenario = partial(Scenario, watched_by="both")


def calling(*calls, **fields):
    return Response(calls=calls, **fields)


def turn(*responses, **fields):
    return Turn(responses=responses, **fields)


def treated(*treatments):
    return calling(*(Call(treatment=treatment) for treatment in treatments))


ONE_CALL = calling(Call())
SLOW_CALL = calling(Call(seconds=0.6))

RUNS = {
    "calls": scenario(
        turns=(
            turn(
                calling(Call(seconds=0.6, fails=True), Call("Write"), text=True, thinks=True),
                calling(Call("reading command", seconds=0.6), Call("Read"), Call("Read", fails=True), pause=0.15),
                calling(Call("unknown"), Call("invalid"), searches=True),
                prompt="attaches a file",
            ),
        ),
    ),
    "mcp-tools": scenario(
        turns=(
            turn(
                calling(Call("reading in-process", seconds=0.6), Call("reading in-process"), Call("stdio")),
                calling(Call("in-process", fails=True), Call("in-process", treatment="mask")),
                prompt="blocks",
            ),
        ),
        guards="callback",
    ),
    "callback-guards": scenario(
        turns=(turn(treated("deny", "rewrite", "context"), treated("approver denies", "approver rewrites")),),
        guards="callback",
        observed=("PermissionRequest",),
        approves=True,
        adds_context=True,
    ),
    "command-guards": scenario(
        turns=(turn(treated("deny", "allow a rewrite", "mask"), treated("context", "ask"), stop_is_refused=True),),
        guards="command",
        adds_context=True,
    ),
    "http-guards": scenario(
        turns=(turn(treated("allow", "ask and rewrite"), treated("deny", "context")),),
        guards="http",
        approves=True,
        model="claude-haiku-5-5",
    ),
    "broken-guards": scenario(
        turns=(
            turn(
                treated("misspelt denial", "flat context", "partial mask", "invalid rewrite"),
                treated("guard crashes", "script is missing", "approver crashes", "ask and allow a rewrite"),
            ),
        ),
        guards="command",
        approves=True,
    ),
    "nested-subagents": scenario(
        turns=(turn(calling(Subagent(responses=(calling(Subagent("custom", (ONE_CALL,))),)), Subagent("Explore"))),),
        observed=("SubagentStart", "SubagentStop"),
    ),
    "background-work": scenario(
        turns=(
            turn(
                calling(Subagent(responses=(SLOW_CALL,), background=True), Call("background command", seconds=0.6)),
            ),
        ),
    ),
    "continued-subagent": scenario(turns=(turn(calling(Subagent(continued=True))),)),
    "fork-and-workflow": scenario(turns=(turn(calling(Subagent("fork", (ONE_CALL,)), Subagent("workflow"))),)),
    "skills": scenario(
        turns=(turn(calling(Subagent("skill"))), turn(ONE_CALL, prompt="forking command")),
        gateway="renames the model",
    ),
    "troubles": scenario(
        turns=(
            turn(
                calling(Call(), trouble="overloaded", pricing="fast"),
                calling(Call(), text=True, trouble="cut"),
                Response(text=True, trouble="max_tokens", pricing="us"),
            ),
            turn(Response(trouble="bad request")),
            turn(Response(text=True, trouble="refusal")),
        ),
        model="claude-opus-4-6",
        partial_messages=True,
    ),
    "queued-and-interrupted": scenario(
        turns=(
            turn(SLOW_CALL, meanwhile="another prompt"),
            turn(calling(Call(seconds=3)), meanwhile="interrupt"),
            turn(Response(text=True, thinks=True, pause=0.15), meanwhile="another prompt"),
        ),
        gateway="late usage",
    ),
    "compact-and-clear": scenario(
        turns=(turn(calling(Call(), pricing="long")), turn(before="/compact"), turn(before="/clear")),
        observed=EVENTS,
        model="claude-sonnet-4-5[1m]",
    ),
    "resume-and-fork": scenario(turns=(turn(ONE_CALL), turn(before="resume"), turn(ONE_CALL, before="fork"))),
    "local-model-without-content": scenario(
        turns=(turn(calling(Call(), trouble="rate limited"), calling(Subagent(background=True))),),
        model="local-llama",
        gateway="one message id",
        content=False,
    ),
    "mcp-in-subagents": scenario(
        turns=(
            turn(
                calling(
                    Subagent(responses=(calling(Call("in-process"), Call("reading in-process", fails=True)),)),
                    Subagent(
                        responses=(calling(Call("in-process")), calling(Call(), trouble="overloaded")), background=True
                    ),
                ),
            ),
        ),
    ),
    "automatic-compactions": scenario(
        turns=(
            turn(calling(Subagent(responses=(calling(Call(), pricing="long"), calling(Call(seconds=2.5)))))),
            turn(calling(Call(seconds=3)), meanwhile="interrupt"),
            turn(calling(Call(), pricing="long"), ONE_CALL, before="/compact"),
        ),
        model="claude-opus-4-6",
    ),
    "blocked-prompt-and-fallback": scenario(
        turns=(
            turn(calling(Call(), trouble="cut"), calling(Call(), trouble="overloaded")),
            turn(calling(Call(seconds=0.6), Call()), before="a blocked prompt"),
        ),
        observed=("PostToolUse",),
        option="fallback model",
        partial_messages=True,
    ),
    "deferred-call": scenario(
        turns=(
            turn(
                calling(Subagent(responses=(calling(Call(), comments=True),)), comments=True), before="a deferred call"
            ),
        ),
    ),
    "app-that-leaves": scenario(
        turns=(turn(), turn(SLOW_CALL, meanwhile="another prompt")), option="structured output", ending="leaves"
    ),
    "killed-app": scenario(turns=(turn(), turn(SLOW_CALL)), ending="SIGTERM"),
}
