"""Small runs whose traces were once wrong, by the fault that they had."""

from oracle.scenario import Call, Response, Scenario, Subagent, Turn


def calling(*calls, **fields):
    return Response(calls=calls, **fields)


def one_turn(*responses, watched_by="both", **fields):
    return Scenario(turns=(Turn(responses=responses),), watched_by=watched_by, **fields)


def two_turns(first, second, **fields):
    """The hooks deliver the first before the CLI has stated any cost."""
    return Scenario(turns=(first, second), watched_by="both", **fields)


ONE_CALL = calling(Call())
BROKEN_GUARDS = calling(*(Call(treatment=each) for each in ("misspelt denial", "partial mask", "script is missing")))
SLOW_CALL = calling(Call(seconds=0.6))
SLOW_TURN = Turn(responses=(calling(Call(seconds=2)),))
SLOW_SUBAGENT = Subagent(responses=(calling(Call(seconds=1)),))
LOST_CACHE = calling(Call(), cache="lost")

MENDED = {
    "the simplest run": one_turn(ONE_CALL, watched_by="client"),
    "the prompt was on the second chat": one_turn(calling(Call(seconds=3)), watched_by="client", destination="otlp"),
    "an import timed a call from its request": one_turn(calling(Call(seconds=0.6), Call(), Call("Read"))),
    "a cut stream's cost was in no part": one_turn(calling(Call(), text=True, trouble="cut"), ONE_CALL),
    "a long context was priced twice over": two_turns(
        Turn(responses=(calling(Call(), pricing="long"),)), SLOW_TURN, model="claude-sonnet-4-5[1m]"
    ),
    "a fork had the response that launched it": one_turn(calling(Subagent("fork", (ONE_CALL,)))),
    "one message id gave one chat": one_turn(ONE_CALL, ONE_CALL, gateway="one message id"),
    "a rewrite that did not hold was shown": one_turn(
        calling(Call(treatment="ask and allow a rewrite")), guards="callback before", approves=True
    ),
    "context and attached files were in no input": Scenario(
        turns=(Turn(responses=(calling(Call(treatment="context")),), prompt="attaches a file", stop_is_refused=True),),
        watched_by="both",
        guards="callback",
        adds_context=True,
    ),
    "SIGTERM and an import billed a turn twice": one_turn(SLOW_CALL, ONE_CALL, watched_by="client", ending="SIGTERM"),
    "SIGKILL and an import left a turn half billed": one_turn(
        ONE_CALL, calling(Call(seconds=3)), watched_by="client", ending="SIGKILL", ends_after=2.5
    ),
    "fast and regional calls had the base price": two_turns(
        Turn(responses=(calling(Call(), pricing="fast"), calling(Call(), pricing="us"))),
        SLOW_TURN,
        model="claude-opus-4-6",
    ),
    "haiku's long tier was missed": two_turns(
        Turn(responses=(calling(Call(), pricing="fairly long"),)), SLOW_TURN, model="claude-haiku-5-5"
    ),
    "a dotted version had another model's price": two_turns(Turn(), SLOW_TURN, model="claude-opus-5.5"),
    "a Bedrock id had no price": two_turns(Turn(), SLOW_TURN, model="us.anthropic.claude-sonnet-4-20250514-v1:0"),
    "a made-up cost was shown as exact": one_turn(ONE_CALL, model="local-llama"),
    "an import showed the input from before a rewrite": one_turn(calling(Call(treatment="rewrite")), guards="command"),
    "broken callbacks looked healthy": one_turn(
        calling(*(Call(treatment=each) for each in ("flat context", "partial mask", "approver crashes"))),
        guards="callback",
        approves=True,
    ),
    "a mask's own span had the raw output": one_turn(calling(Call(treatment="mask")), guards="callback"),
    "broken scripts looked healthy": one_turn(BROKEN_GUARDS, guards="command"),
    "broken HTTP hooks looked healthy": one_turn(BROKEN_GUARDS, guards="http"),
    "a prompt hook was named by its words": one_turn(ONE_CALL, option="broken prompt hook"),
    "a continued subagent was lost or doubled": one_turn(calling(Subagent(continued=True))),
    "a subagent that its own command woke was lost": one_turn(
        calling(Subagent(responses=(calling(Call("background command", seconds=0.6)),), background=True))
    ),
    "a fork inside a subagent had its parent's lines": Scenario(
        turns=(Turn(responses=(calling(Subagent("fork", (ONE_CALL,))),), prompt="forking command"),), watched_by="both"
    ),
    "a skill inside a forking command had no chats": Scenario(
        turns=(Turn(responses=(calling(Subagent("skill")), calling(Call(seconds=3))), prompt="forking command"),)
    ),
    "a workflow's MCP call was under the turn": one_turn(
        calling(Subagent("workflow", (calling(Call("in-process")),)), Call(seconds=2)), watched_by="client"
    ),
    "an import put a subagent's workflow under the turn": one_turn(
        calling(Subagent("fork", (calling(Subagent("workflow")),))), watched_by="client"
    ),
    "a fork was billed for its parent's forking command": two_turns(
        Turn(responses=(ONE_CALL,), prompt="forking command"), Turn(before="fork")
    ),
    "results of an interrupted turn were in no input": two_turns(
        Turn(responses=(calling(Call(seconds=3)),), meanwhile="interrupt"), Turn()
    ),
    "a forking command's error had two chats": Scenario(
        turns=(Turn(responses=(calling(Call(), trouble="bad request"),), prompt="forking command"),)
    ),
    "hooks gave up on a subagent whose stream was cut": one_turn(
        calling(Subagent(responses=(calling(Call(seconds=1.5), Call(), Call(), trouble="cut"),), background=True)),
        watched_by="hooks",
    ),
    "a stopped subagent kept a compaction from its cost": Scenario(
        turns=(
            Turn(responses=(calling(Subagent(responses=(calling(Call(seconds=3)),))),), meanwhile="interrupt"),
            Turn(before="/compact"),
        )
    ),
    "results that were summarised were in the next chat's input": two_turns(
        Turn(responses=(calling(Call(seconds=3), pricing="long"),), meanwhile="interrupt"), Turn(before="another model")
    ),
    "results that /compact kept were in no input": Scenario(
        turns=(
            Turn(responses=(ONE_CALL,)),
            Turn(responses=(calling(Call(seconds=3)),), meanwhile="interrupt"),
            Turn(before="/compact"),
        )
    ),
    "an import took a failed reading call to have waited": one_turn(
        calling(Call("reading in-process", seconds=0.6), Call("reading in-process", seconds=0.6, fails=True))
    ),
    "an invalid rewrite was not reported in a subagent's subagent": one_turn(
        calling(Subagent(responses=(calling(Subagent(responses=(calling(Call(treatment="invalid rewrite")),))),))),
        guards="callback before",
        watched_by="client",
    ),
    "a skill in a workflow was under the turn": one_turn(
        calling(Subagent("workflow", (calling(Subagent("skill")),), background=True)), SLOW_CALL, watched_by="client"
    ),
    "a missing script was not reported in a subagent's subagent": one_turn(
        calling(Subagent(responses=(calling(Subagent(responses=(calling(Call(treatment="script is missing")),))),))),
        guards="command",
    ),
    "a skill that a refusal stopped lost its subagent": one_turn(
        calling(Subagent("skill", (calling(Call(seconds=3)),)), Call(), Call(), pause=0.5, trouble="refusal")
    ),
    "a stream that broke off before its first block had a healthy chat": one_turn(
        calling(Call(), trouble="cut"), partial_messages=True
    ),
    "a dead server and a tool's exception were quiet": one_turn(
        calling(Call("in-process", fails=True)), option="dead server"
    ),
    "a lost cache, a large result and a loop": Scenario(
        turns=(
            Turn(responses=(calling(Call(), Call("Read"), loops=2), calling(Call(), cache="partly lost"))),
            Turn(responses=(calling(Call(), cache="lost, and the API says why"),)),
            Turn(responses=(calling(Subagent(responses=(ONE_CALL, LOST_CACHE))),), before="/compact"),
            Turn(responses=(LOST_CACHE,), before="resume"),
            Turn(responses=(calling(Subagent("fork", (ONE_CALL,)), cache="lost"),), before="fork"),
            Turn(before="another model"),
            Turn(before="/clear"),
        ),
        watched_by="both",
        counts="honest",
        content=False,
    ),
    "a /compact that failed was quiet": two_turns(Turn(responses=(ONE_CALL,)), Turn(before="/compact in vain")),
    "a forking command whose stop was refused was two turns": Scenario(
        turns=(Turn(responses=(ONE_CALL,), prompt="forking command", stop_is_refused=True),),
        watched_by="hooks",
        option="structured output",
    ),
    "a subagent beside a failed reader began late": one_turn(
        calling(
            Subagent(responses=(calling(Call("reading in-process", seconds=0.6, fails=True), SLOW_SUBAGENT),)),
        ),
        watched_by="client",
    ),
    "a call that a refusal stopped had the input from before its rewrite": one_turn(
        calling(Call(seconds=3, treatment="rewrite"), Call(), Call(), pause=0.5, trouble="refusal"),
        guards="callback before",
    ),
    "the answer to a question was a failed guard": one_turn(calling(Call("question")), approves=True),
    "an imported structured answer was a failure": one_turn(ONE_CALL, option="structured output"),
}
