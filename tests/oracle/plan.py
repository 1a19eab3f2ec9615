"""A scenario spelled out: each reply of the model, each call, and each answer of a hook.

Every text that matters carries a mark such as `<<prompt 3>>`, by which the checks find it again in a request or a span.
"""

import json
from dataclasses import dataclass, field

from oracle.scenario import Call, Response, Subagent, Turn

STAMPING_TOOLS = {
    "in-process": "mcp__app__work",
    "reading in-process": "mcp__app__look",
    "stdio": "mcp__server__work",
}
PRICED_USAGE = {"fast": {"speed": "fast"}, "us": {"inference_geo": "us"}}
CONTEXT_TOKENS = {"fairly long": 150_000, "long": 300_000}
OPTIONS = [{"label": "Red", "description": "Warm."}, {"label": "Blue", "description": "Cold."}]
QUESTION = {"questions": [{"question": "Which?", "header": "Colour", "multiSelect": False, "options": OPTIONS}]}
DEFERRING_TURN = Turn(responses=(Response(calls=(Call("reading command", seconds=0.6, treatment="defer"),)),))
MASK = "<<masked>>"
CRASH = {"fault": "crash"}  # In place of this answer, a callback raises, a script exits 1 and a server says 500.
MISSING = {"fault": "missing"}  # A script runs another that is not there. Other types of hook crash.
NONCE = "@NONCE@"  # A hook puts a number of its own here, so that each context that it adds is a new one.
LAUNCHED_AGENT = "@AGENT OF {call_id}@"  # The model puts here the id that it was told in that call's result.


@dataclass
class PlannedCall:
    id: str
    name: str
    input: dict
    call: Call = field(default_factory=Call)

    @property
    def is_deferred(self):
        return self.call.treatment == "defer"


@dataclass
class PlannedReply:
    response: Response
    calls: list[PlannedCall]


@dataclass
class Prompt:
    """`content` is what the app sends, and `follow_up` what it sends while the turn runs, if it does."""

    content: str | list
    follow_up: str


class Plan:
    """`replies` has the model's replies after each mark, and `launchers` the call that starts each subagent's task.

    `steps` has each turn that the app takes, with its prompt. `prompts` has only those of the scenario's own turns.
    `answers` has what each hook answers, by the hook's name, its event and the call. `files` go in the workspace.
    """

    def __init__(self, scenario, workspace):
        self.scenario = scenario
        self.workspace = workspace
        self.replies = {}
        self.calls = {}
        self.launchers = {}
        self.answers = {}
        self.files = {"notes.txt": "Some notes.\n"}
        self._last_number = 0
        self.prompts = []
        self.steps = []
        for turn in scenario.turns:
            if turn.before == "a deferred call":
                self.steps.append((DEFERRING_TURN, self._prompt(DEFERRING_TURN)))
            self.prompts.append(self._prompt(turn))
            self.steps.append((turn, self.prompts[-1]))
        if scenario.adds_context:
            for event in "UserPromptSubmit", "SubagentStart", "PostToolBatch":
                self.answers["guard", event, None] = _context(event)

    @property
    def has_fork(self):
        return any(call.input.get("subagent_type") == "fork" for call in self.calls.values())

    def _new_number(self):
        self._last_number += 1
        return self._last_number

    def _prompt(self, turn):
        number = self._new_number()
        follow_up = f"And then <<prompt {number}b>>"
        if turn.prompt == "forking command":
            mark = self._task(f"task {number}", turn.responses, launcher=None)
            return Prompt(f"/{self._skill(number, mark)}", follow_up)
        mark = f"prompt {number}"
        self.replies[mark] = self._replies(turn.responses)
        text = f"Please do <<{mark}>>"
        if turn.prompt == "attaches a file":
            self.files[f"attached-{number}.txt"] = "An attachment.\n"
            return Prompt(f"{text} with @attached-{number}.txt", follow_up)
        if turn.prompt == "blocks":
            return Prompt([{"type": "text", "text": "Two blocks."}, {"type": "text", "text": text}], follow_up)
        return Prompt(text, follow_up)

    def _task(self, mark, responses, launcher):
        self.replies[mark] = self._replies(responses)
        self.launchers[mark] = launcher
        return f"<<{mark}>>"

    def _skill(self, number, mark):
        name = f"skill-{number}"
        text = f"---\nname: {name}\ndescription: Helps.\ncontext: fork\n---\nPlease do {mark}\n"
        self.files[f".claude/skills/{name}/SKILL.md"] = text
        return name

    def _replies(self, responses):
        replies = []
        for response in responses:
            calls = [self._call(call) for call in response.calls]
            replies.append(PlannedReply(response, calls))
            continued = [
                self._continuation(planned)
                for call, planned in zip(response.calls, calls, strict=True)
                if isinstance(call, Subagent) and call.continued and planned.name == "Agent"
            ]
            if continued:
                replies.append(PlannedReply(Response(), continued))
            for _ in range(response.loops):
                replies.append(PlannedReply(Response(), [self._call(Call("stuck command"))]))
        return replies

    def _continuation(self, launch):
        number = self._new_number()
        call_id = f"call_{number}"
        mark = self._task(f"task {number}", [Response(calls=(Call(),))], launcher=call_id)
        message = {"to": LAUNCHED_AGENT.format(call_id=launch.id), "summary": "More", "message": f"Now do {mark}"}
        self.calls[call_id] = PlannedCall(call_id, "SendMessage", message)
        return self.calls[call_id]

    def _call(self, call):
        number = self._new_number()
        call_id = f"call_{number}"
        if isinstance(call, Subagent):
            self.calls[call_id] = PlannedCall(call_id, *self._launch(call, number))
        elif call.tool == "question":  # The approver answers it, if there is one. No hook treats it.
            self.calls[call_id] = PlannedCall(call_id, "AskUserQuestion", QUESTION)
            answered = QUESTION | {"answers": {"Which?": "Red"}}
            self.answers["approver", "can_use_tool", call_id] = {"updated_input": answered}
        else:
            self.calls[call_id] = PlannedCall(call_id, *self._tool_use(call, call_id, word="asked"), call)
            self._treat(call, call_id)
        return self.calls[call_id]

    def _launch(self, subagent, number):
        mark = self._task(f"task {number}", subagent.responses, launcher=f"call_{number}")
        if subagent.kind == "skill":
            return "Skill", {"skill": self._skill(number, mark)}
        if subagent.kind == "workflow":
            meta = json.dumps({"name": f"flow-{number}", "description": "Helps."})
            return "Workflow", {"script": f"export const meta = {meta}\nreturn await agent('Please do {mark}')"}
        return "Agent", {
            "description": "Help",
            "prompt": f"Please do {mark}",
            "subagent_type": subagent.kind,
            "run_in_background": subagent.background,
        }

    def _tool_use(self, call, call_id, word):
        """The tool's name and input. A rewrite changes only `word`, which the tool notes on disk or says back."""
        if call.tool in STAMPING_TOOLS:
            return STAMPING_TOOLS[call.tool], {
                "call": call_id,
                "word": word,
                "seconds": call.seconds,
                "fails": call.fails,
            }
        if call.tool in ("command", "background command"):
            command = f"sh work.sh {call_id} {word} {call.seconds} {int(call.fails)}"
            return "Bash", {"command": command, "run_in_background": call.tool == "background command"}
        if call.tool == "reading command":
            return "Bash", {"command": f"sleep {call.seconds}; echo 'word {word}'"}
        if call.tool == "stuck command":
            return "Bash", {"command": "cat nowhere.txt"}
        if call.tool == "Read":
            self.files[f"{word}.txt"] = f"word {word}\n"
            return "Read", {"file_path": str(self.workspace / ("missing.txt" if call.fails else f"{word}.txt"))}
        if call.tool == "Write":
            return "Write", {"file_path": str(self.workspace / f"{call_id}.written"), "content": word}
        if call.tool == "unknown":
            return "Teleport", {"word": word}
        return "Bash", {"no_such_field": word}

    def _treat(self, call, call_id):
        treatment = call.treatment
        _, rewritten = self._tool_use(call, call_id, word="rewritten")
        if treatment in ("deny", "allow"):
            self.answers["guard", "PreToolUse", call_id] = _decision(treatment)
        if treatment == "defer":
            self.answers["clerk", "PreToolUse", call_id] = _decision("defer")
        if treatment.startswith(("ask", "approver")):
            self.answers["guard", "PreToolUse", call_id] = _decision("ask")
        if treatment in ("rewrite", "ask and rewrite"):
            self.answers["rewriter", "PreToolUse", call_id] = _specific("PreToolUse", updatedInput=rewritten)
        if treatment.endswith("allow a rewrite"):
            answer = _specific("PreToolUse", permissionDecision="allow", updatedInput=rewritten)
            self.answers["rewriter", "PreToolUse", call_id] = answer
        if treatment == "approver rewrites":
            self.answers["approver", "can_use_tool", call_id] = {"updated_input": rewritten}
        if treatment == "approver denies":
            self.answers["approver", "can_use_tool", call_id] = {"message": "The approver says no."}
        if treatment == "mask" and (masked := _masked_output(call)):
            self.answers["guard", "PostToolUse", call_id] = _specific("PostToolUse", updatedToolOutput=masked)
        if treatment == "context":
            for event in "PreToolUse", "PostToolUse", "PostToolUseFailure":
                self.answers["guard", event, call_id] = _context(event)
        self._mistreat(call, call_id)

    def _mistreat(self, call, call_id):
        """The answers of hooks that are broken."""
        treatment = call.treatment
        before = {
            "misspelt denial": _specific("PreToolUse", permissionDecison="deny"),
            "flat context": {"additionalContext": f"Mind <<context for {call_id}>>"},
            "guard crashes": CRASH,
            "script is missing": MISSING,
        }
        if treatment in before:
            self.answers["guard", "PreToolUse", call_id] = before[treatment]
        if treatment == "approver crashes":
            self.answers["approver", "can_use_tool", call_id] = CRASH
        if call.tool not in ("command", "reading command"):  # An MCP tool takes any input, and any output.
            return
        if treatment == "invalid rewrite":
            self.answers["rewriter", "PreToolUse", call_id] = _specific("PreToolUse", updatedInput={"cmd": "true"})
        if treatment == "partial mask":
            self.answers["guard", "PostToolUse", call_id] = _specific("PostToolUse", updatedToolOutput={"stdout": MASK})


def _specific(event, **fields):
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _decision(decision):
    return _specific("PreToolUse", permissionDecision=decision, permissionDecisionReason="The guard says so.")


def _context(event):
    return _specific(event, additionalContext=f"Mind <<context {event} {NONCE}>>")


def _masked_output(call):
    """It must have the shape of the tool's own output."""
    if call.tool in STAMPING_TOOLS:
        return [{"type": "text", "text": MASK}]
    if call.tool in ("command", "reading command"):
        return {"stdout": MASK, "stderr": "", "interrupted": False}
    return None
