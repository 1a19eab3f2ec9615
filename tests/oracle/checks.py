"""Holds a trace against the witnesses. Each check yields a `Finding` for whatever the trace has wrong.

No check asks that anything be quick. A time is held between two things that the witnesses saw, in the order in which
they must have happened, so a busy machine changes no verdict.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from oracle.comparisons import ComparisonCheck
from oracle.plan import MASK, PlannedCall
from oracle.wishes import disappointed
from oracle.witnesses import Heard, marks_in
from support import BEFORE_0_2_205

SLACK = 150_000_000  # Nanoseconds. The CLI dates a line a little before or after the thing that it tells of.
CENT_FRACTION = 1e-9
COUNTS = ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens")
# What a fork is told in place of the results of the response that launched it.
OWN_LAUNCH = "Fork started"
PARENTS_CALL = "This is the parent's call"
PARTS = ("hookspan.chat.cost.usd", "hookspan.compact.cost.usd", "hookspan.turn.other_cost.usd")


@dataclass
class Finding:
    """`about` is the exchange or the planned call, if the finding is about one."""

    way: str
    kind: str
    detail: str
    about: object = field(default=None, repr=False)

    def __str__(self):
        return f"[{self.way}] {self.kind}: {self.detail}"


def findings_in(played):
    for way, spans in played.traces.items():
        yield from TraceCheck(way, spans, played.plan, played.witnesses).findings()
    for way, (spans, bill) in played.overlaps.items():
        yield from stored_and_billed_once(way, spans, bill, played)
    for way, (without_traces, with_traces) in played.first_bills.items():
        for by, rows in with_traces.items():
            if without_traces[by] != rows:
                yield Finding(way, "--bill-only gives another bill", f"by {by}: {without_traces[by]}, not {rows}")
    for complaint in played.complaints:
        yield Finding("any", "hookspan logged a fault", complaint)


class TraceCheck:
    def __init__(self, way, spans, plan, witnesses):
        self._way = way
        self._plan = plan
        self._witnesses = witnesses
        self._has_content = plan.scenario.content
        self._spans = [span for span in spans if not span.process and "gen_ai.agent.name" in span.attributes]
        self._by_id = {span.span_id: span for span in self._spans}
        self._chats = [span for span in self._spans if span.name.startswith("chat")]
        self._turns = [span for span in self._spans if span.is_turn]
        self._exchanges = [exchange for exchange in witnesses.exchanges if exchange.purpose == "chat"]
        self._chats_of = _pair(self._exchanges, self._chats)
        self._results = {}  # What the model got of each call, the first time, and in which exchange.
        for exchange in witnesses.exchanges:
            for heard in exchange.heard if exchange.purpose != "side call" else ():
                if heard.kind == "result" and not heard.text.startswith((OWN_LAUNCH, PARENTS_CALL)):
                    self._results.setdefault(heard.name, (heard, exchange))

    def findings(self):
        checks = [self._responses, self._inputs, self._calls, self._callbacks, self._endings, self._bill, self._tree]
        checks += [self._health, self._masks]
        checks += [self._comparisons]
        for check in checks:
            for kind, detail, *about in check():
                yield Finding(self._way, kind, detail, *about)

    # Each response that was served has one chat span, under the right agent, with its own tokens.

    def _responses(self):
        for exchange in self._exchanges:
            chats = self._chats_of[exchange.number]
            if len(chats) == 1:
                yield from self._response(exchange, chats[0])
            elif chats:
                yield "a response has several chats", _name(exchange), exchange
            elif not self._may_be_unread(exchange):
                yield "a response has no chat", _name(exchange), exchange
        paired = {chat.span_id for chats in self._chats_of.values() for chat in chats}
        for chat in self._chats:
            if chat.span_id not in paired:
                yield "a chat has no response", f"{chat.name} {chat.attributes.get('gen_ai.response.id')}"

    def _response(self, exchange, chat):
        if wrong := self._wrong_agent(chat, exchange):
            yield "a chat is under the wrong agent", f"{_name(exchange)}: {wrong}", exchange
        if exchange.status != 200:
            return
        is_whole = self._is_whole(exchange)
        for name, served in zip(COUNTS, exchange.counts, strict=True):
            traced = chat.attributes.get(f"gen_ai.usage.{name}")
            is_lower_bound = chat.attributes.get("hookspan.usage.lower_bound") and (traced or 0) <= served
            if traced != served and (is_whole or not (traced is None or is_lower_bound)):
                yield "a chat has wrong tokens", f"{_name(exchange)}: {name} {traced}, not {served}", exchange
        reasons = list(chat.attributes.get("gen_ai.response.finish_reasons", ()))
        if is_whole and (reasons != [exchange.stop_reason] or chat.failed):
            yield "a chat has a wrong ending", f"{_name(exchange)}: {reasons}, failed={chat.failed}", exchange
        if exchange.was_cut and not chat.failed:
            yield "a chat has a wrong ending", f"{_name(exchange)} was cut, and its span has not failed", exchange
        if is_whole and self._has_content:
            yield from self._output(exchange, chat)
        if is_whole and (chat.start > exchange.arrived + SLACK or chat.end < exchange.served[-1][1] - SLACK):
            yield "a chat has wrong times", f"{_name(exchange)} {_span_times(chat, exchange.arrived)}", exchange

    def _output(self, exchange, chat):
        served = [part.get("id") or part["text"] for part, _ in exchange.served if part["type"] in ("text", "tool_use")]
        parts = [part for message in _messages(chat, "output") for part in message["parts"]]
        traced = [part.get("id") or part["content"] for part in parts if part["type"] in ("text", "tool_call")]
        if traced != served:
            yield "a chat has a wrong output", f"{_name(exchange)}: {traced}, not {served}", exchange

    def _is_whole(self, exchange):
        return not (exchange.was_cut or self._may_be_unread(exchange))

    def _may_be_unread(self, exchange):
        """Whether the CLI may never have taken in all of this response, or any of it."""
        if exchange.was_cut and not _says_something(exchange):
            return True
        if exchange.ended is None or exchange.ended > self._witnesses.terminated_at - 2 * SLACK:
            return True
        return any(
            exchange.arrived < max(asked + 2 * SLACK, answered) and asked < exchange.ended + 2 * SLACK
            for asked, answered in self._witnesses.interrupts
        )

    def _wrong_agent(self, span, exchange):
        """What is wrong with the span's parent, if anything. The CLI names the subagent in a header of its request."""
        agent = self._by_id.get(span.parent_id)
        if agent is None or not agent.name.startswith("invoke_agent"):
            return "it has no agent above it"
        agent_id = agent.attributes.get("gen_ai.agent.id")
        if self._plan.launchers.get(exchange.mark, "") is None:  # A slash command's subagent has no such header.
            return self._wrong_command(agent, exchange)
        if agent_id != exchange.agent_id:
            return f"{agent_id}, not {exchange.agent_id}"
        if exchange.agent_id is None:
            return self._wrong_turn(agent, exchange)
        launcher = self._by_id.get(agent.parent_id)
        launched_by = launcher and launcher.attributes.get("gen_ai.tool.call.id")
        # A message to a subagent starts a new run of it, unless it is still running.
        tasks = {each.mark for each in self._exchanges if each.agent_id == agent_id and each.number <= exchange.number}
        launchers = {self._plan.launchers.get(mark) for mark in tasks}
        if launcher is None or launched_by not in launchers:
            return f"its subagent is under {launched_by}, not one of {launchers}"
        return None

    def _wrong_command(self, agent, exchange):
        turn = self._by_id.get(agent.parent_id)
        if agent.is_turn or turn is None:
            return "it has no subagent under a turn"
        command = exchange.mark.replace("task ", "/skill-")
        if self._has_content and turn.is_turn and command not in turn.attributes.get("input.value", ""):
            return f"its turn is not that of {command}"
        return None

    def _wrong_turn(self, turn, exchange):
        new_prompts = [name for kind, name, _ in self._new_in(exchange) if kind == "prompt"]
        prompt = turn.attributes.get("input.value", "")
        if self._has_content and new_prompts and f"<<{new_prompts[-1]}>>" not in prompt:
            return f"its turn has {prompt!r}, not {new_prompts[-1]}"
        was_woken = turn.attributes.get("hookspan.turn.origin") == "task-notification"
        if self._has_content and was_woken and not turn.failed and not prompt:
            return "its turn lacks the news that began it"
        return None

    # A chat's input is what was new in its request, in order, with hooks' context and the names of attached files.

    def _inputs(self):
        if not self._has_content:
            return
        for exchange in self._exchanges:
            chats = self._chats_of[exchange.number]
            if len(chats) != 1:
                continue
            own_launch = "result", self._plan.launchers.get(exchange.mark)  # A fork is told that it has begun.
            expected = [key[:2] for key in self._new_in(exchange) if key[:2] != own_launch]
            traced = [key[:2] for key in _keys(_heard_by(chats[0]))]
            if _in_lanes(traced) == _in_lanes(expected):
                continue
            detail = f"{_name(exchange)}: {traced}, not {expected}"
            left_over = self._left_by_earlier_turns(exchange, expected)
            own = [key for key in expected if key in traced or key not in left_over]
            if _in_lanes(_with_news_last(traced)) != _in_lanes(_with_news_last(own)):
                yield "a chat has a wrong input", detail, exchange
                continue
            if _in_lanes(own) != _in_lanes(expected):
                yield "a chat lacks what an earlier turn left", detail, exchange
            if _in_lanes(traced) != _in_lanes(own):
                yield "a task's news is out of order", detail, exchange

    def _left_by_earlier_turns(self, exchange, new):
        """Those of a request's `new` keys that are from before its turn."""
        earlier_results = self._results_of_earlier_turns(exchange)
        left = [key for key in new if _precedes_last_prompt(key, new) or key in earlier_results]
        results = [key for key in new if key[0] == "result"]
        if results and all(key in left for key in results):
            # What hooks added after those calls goes with them, though an older model gets it after the prompt.
            left += [key for key in new if key[0] == "context" and "UserPromptSubmit" not in key[1]]
        return left

    def _results_of_earlier_turns(self, exchange):
        """After a command that forks, the main agent may be sent them with no prompt to show that a turn has begun."""
        ends = [entry["at"] for entry in self._witnesses.entries("read") if entry["frame"]["type"] == "result"]
        turn_began = max((at for at in ends if at < exchange.arrived), default=0)
        earlier = [each for each in self._exchanges if each.agent_id is None and each.arrived < turn_began]
        calls = [self._planned(part) for each in earlier for part, _ in each.calls]
        return [("result", call.id) for call in calls if not call.is_deferred]

    def _new_in(self, exchange):
        """What no earlier request had, of those that have a span. A fork's requests also have its parent's."""
        earlier = [
            each
            for each in self._witnesses.exchanges[: exchange.number]
            if each.purpose == "compaction" or self._chats_of.get(each.number)
        ]
        known = set()
        for each in earlier:
            for key in _keys(each.heard):
                if each.purpose == "compaction" and key[0] in ("result", "task"):
                    continue  # What a compaction both reads and keeps is still new to the next chat.
                if each.agent_id == exchange.agent_id or self._is_inherited(key, each, exchange):
                    known.add(key)
            if each.purpose == "compaction" and each.agent_id == exchange.agent_id:
                known = {key for key in known if key[0] != "news"}  # Later news of the same task has the same key.
        return [key for key in _keys(exchange.heard) if key not in known]

    def _is_inherited(self, key, earlier, exchange):
        is_own_launch = key[:2] == ("result", self._plan.launchers.get(earlier.mark))
        return not is_own_launch and (key[0] != "news" or exchange.agent_id is not None)

    # Each call has one span, with the input that really ran, the result that the model really got, and its real length.

    def _calls(self):
        spans_of = {}
        for span in self._spans:
            if span.name.startswith("execute_tool"):
                spans_of.setdefault(span.attributes.get("gen_ai.tool.call.id"), []).append(span)
        for exchange in self._exchanges:
            for part, served_at in exchange.calls:
                planned = self._planned(part)
                spans = spans_of.pop(planned.id, [])
                if planned.is_deferred:  # It has one more span, in the turn that asked for it.
                    outcomes = [span.attributes.get("hookspan.tool.outcome") for span in spans]
                    if outcomes.count("deferred") != 1:
                        yield "a call has a wrong outcome", f"{planned.id} was deferred, and has {outcomes}", planned
                    spans = [span for span, outcome in zip(spans, outcomes, strict=True) if outcome != "deferred"]
                has_shown = planned.id in self._results or planned.id in self._witnesses.stamps
                if len(spans) == 1:
                    yield from self._call(planned, spans[0], exchange, served_at)
                elif spans:
                    yield "a call has several spans", planned.id, planned
                elif has_shown or self._is_whole(exchange):
                    yield "a call has no span", planned.id, planned
            for part, _ in exchange.served:
                if part["type"] == "server_tool_use":
                    spans = spans_of.pop(part["id"], [])
                    if len(spans) > 1:
                        yield "a call has several spans", part["id"], exchange
                    elif not spans and self._is_whole(exchange):
                        yield "a call has no span", part["id"], exchange
        for call_id in spans_of:
            yield "a span has no call", call_id

    def _planned(self, part):
        return self._plan.calls.get(part["id"]) or PlannedCall(part["id"], part["name"], part["input"])

    def _call(self, planned, span, exchange, served_at):
        wrong = self._wrong_agent(span, exchange)
        if planned.is_deferred:
            wrong = self._wrong_deferred_turn(span)
        if wrong:
            yield "a call is under the wrong agent", f"{planned.id}: {wrong}", planned
        if span.name != f"execute_tool {planned.name}":
            yield "a call has a wrong name", f"{planned.id}: {span.name}, not {planned.name}", planned
        yield from self._what_ran(planned, span)
        yield from self._what_the_model_got(planned, span)
        yield from self._which_guards_failed(planned, span)
        yield from self._when_it_ran(planned, span, exchange, served_at)

    def _wrong_deferred_turn(self, call):
        turn = self._by_id.get(call.parent_id)
        origin = turn and turn.attributes.get("hookspan.turn.origin")
        if origin != "deferred":
            return f"its turn has the origin {origin}"
        return None

    def _word_that_ran(self, planned):
        stamp = self._witnesses.stamps.get(planned.id)
        result, _ = self._results.get(planned.id, (None, None))
        said_back = re.search(r"word (asked|rewritten)", result.text) if result else None
        return stamp.word if stamp else said_back and said_back[1]

    def _what_ran(self, planned, span):
        word = self._word_that_ran(planned)
        outcome = span.attributes.get("hookspan.tool.outcome")
        if word and outcome == "denied":
            yield "a call has a wrong outcome", f"{planned.id} ran, and its span says that it was denied", planned
        arguments = span.attributes.get("gen_ai.tool.call.arguments", "")
        if self._has_content and word and not arguments and span.attributes.get("hookspan.tool.input_changed"):
            yield "a rewritten input is not known", planned.id, planned
        elif self._has_content and word and word not in arguments:
            yield "a call has a wrong input", f"{planned.id} ran with {word!r}, not {arguments}", planned

    def _what_the_model_got(self, planned, span):
        result, _ = self._results.get(planned.id, (None, None))
        if result is None:
            return
        outcome = span.attributes.get("hookspan.tool.outcome")
        if (outcome != "ok") != result.is_error or outcome == "unknown":
            yield "a call has a wrong outcome", f"{planned.id} is {outcome}, after {result.text[:80]!r}", planned
        traced = span.attributes.get("gen_ai.tool.call.result", "")
        if self._has_content and _gist(traced) != _gist(result.text):
            yield "a call has a wrong result", f"{planned.id}: {traced[:200]!r}, not {result.text[:200]!r}", planned

    def _which_guards_failed(self, planned, span):
        """A failure is reported exactly when a hook did not get what it asked for."""
        result, exchange = self._results.get(planned.id, (None, None))
        if result is None:
            return
        expected = disappointed(self._plan, planned, self._word_that_ran(planned), result, exchange.heard)
        if expected is None:
            return
        reported = set(span.attributes.get("hookspan.tool.failed_guards", ()))
        if self._way != "client":  # The log has no callback's name.
            names = {"can_use_tool": "_approver", "callback": "guard"}
            if planned.call.treatment == "invalid rewrite":
                names["callback"] = "rewriter"
            reported = {names.get(name, name) for name in reported}
        if expected - reported:
            yield "a failed guard is not reported", f"{planned.id}: {expected - reported}", planned
        if reported - expected:
            yield "a working guard is reported", f"{planned.id}: {reported - expected}", planned

    def _when_it_ran(self, planned, span, exchange, served_at):
        """It began after it was asked for, and after any call that it had to wait for. It covers its own stamps."""
        stamps = self._witnesses.stamps
        ids = [part["id"] for part, _ in exchange.calls]
        place = ids.index(planned.id)
        waited_for = [stamps[id_].ended for id_ in ids[:place] if self._runs_alone(id_)]
        kept_waiting = [stamps[id_].started for id_ in ids[place + 1 :] if self._runs_alone(id_)]
        _, next_exchange = self._results.get(planned.id, (None, None))
        if next_exchange:
            kept_waiting.append(next_exchange.arrived)
        stamp = stamps.get(planned.id) if planned.call.tool != "background command" else None
        has_run = span.attributes.get("hookspan.tool.outcome") == "ok" or stamp is not None
        times = f"{planned.id} {_span_times(span, served_at)}"
        if span.start < served_at - SLACK or (has_run and span.start < max(waited_for, default=0) - SLACK):
            yield "a call starts too early", times, planned
        if stamp and span.start > stamp.started + SLACK:
            yield "a call starts too late", times, planned
        if stamp and stamp.ended and not span.failed and span.end < stamp.ended - SLACK:
            yield "a call ends too early", times, planned
        if has_run and kept_waiting and span.end > min(kept_waiting) + SLACK and not self._launches(span):
            yield "a call ends too late", times, planned
        is_sleep = planned.call.tool == "reading command" and not span.failed
        if is_sleep and span.end - span.start < planned.call.seconds * 1e9 - SLACK:
            yield "a call is too short", times, planned

    def _runs_alone(self, call_id):
        stamp = self._witnesses.stamps.get(call_id)
        if stamp is None or stamp.ended is None:
            return False
        return self._plan.calls[call_id].call.tool not in ("background command", "reading in-process")

    def _launches(self, span):
        return any(other.parent_id == span.span_id and other.name.startswith("invoke_agent") for other in self._spans)

    # Cache misses, the sizes of results and repeats.

    def _comparisons(self):
        whole = {each.number for each in self._exchanges if each.usage and self._is_whole(each)}
        chats = {number: chats[0] for number, chats in self._chats_of.items() if len(chats) == 1 and number in whole}
        calls = {span.attributes.get("gen_ai.tool.call.id"): span for span in self._spans}
        check = ComparisonCheck(self._plan, self._witnesses, chats=chats, calls=calls, results=self._results)
        return check.findings()

    # Each run of a callback has its span, under its call.

    def _callbacks(self):
        if self._way != "client":
            return
        called = Counter((each["event"], each["name"], each["call_id"]) for each in self._witnesses.entries("callback"))
        called += Counter(("can_use_tool", "approver", each["call_id"]) for each in self._witnesses.entries("approver"))
        traced = Counter()
        for span in self._spans:
            parent = self._by_id.get(span.parent_id)
            call_id = parent.attributes.get("gen_ai.tool.call.id") if parent else None
            if span.name.startswith("permission"):
                traced["can_use_tool", "approver", call_id] += 1
            elif "hookspan.hook.event" in span.attributes and "input.value" in span.attributes:
                traced[span.attributes["hookspan.hook.event"], span.attributes["hookspan.hook.callback"], call_id] += 1
        for key in called | traced:
            if called[key] != traced[key] and key[0] != "PermissionRequest":  # The CLI may cancel that as it starts.
                yield "a callback has not one span", f"{key} ran {called[key]} times, and has {traced[key]}"

    # What a hook kept from the model is on no span of that call's hooks. The tools answer "word" and their word.

    def _masks(self):
        for span in self._spans:
            parent = self._by_id.get(span.parent_id)
            call_id = parent.attributes.get("gen_ai.tool.call.id") if parent else None
            heard, _ = self._results.get(call_id, (None, None))
            is_masked = heard is not None and MASK in heard.text
            if is_masked and re.search(r'"word \w', span.attributes.get("input.value", "")):
                yield "a hook's span has what was masked", f"{span.name} of {call_id}"

    # A dead server is named, and no other. Only a client sees what an in-process tool raised.

    def _health(self):
        named = {name for turn in self._turns for name in turn.attributes.get("hookspan.mcp.failed_servers", ())}
        dead = {"dead"} if self._plan.scenario.option == "dead server" else set()
        must_know = self._way == "client" or not BEFORE_0_2_205
        if named - dead or (dead - named and must_know):
            yield "the wrong servers are said to have failed", f"{sorted(named)}, not {sorted(dead)}"
        for span in self._spans if self._way == "client" else ():
            planned = self._plan.calls.get(span.attributes.get("gen_ai.tool.call.id"))
            stamp = planned and self._witnesses.stamps.get(planned.id)
            has_raised = stamp and stamp.ended and planned.name.startswith("mcp__app") and planned.call.fails
            is_error = span.attributes.get("hookspan.tool.outcome") == "error"
            if has_raised and is_error and span.attributes["error.type"] != "ConnectionError":
                yield "a call has lost its exception", f"{planned.id} is {span.attributes['error.type']}", planned

    # Each turn is one that the CLI gave a result for, and has failed only if the CLI said so.

    def _endings(self):
        results = self._witnesses.results
        turns = [turn for turn in self._turns if turn.end > turn.start]  # An empty one only carries a bill.
        if self._witnesses.killed_at is None and len(turns) > len(results):
            yield "a turn never ran", f"{len(turns)} turns, and the CLI gave {len(results)} results"
        have_failed = [each for each in results if each["is_error"] or "aborted" in str(each.get("terminal_reason"))]
        in_vain = [each for each in results if str(each.get("result")).startswith("Error during compaction")]
        have_failed += in_vain
        blocked = [turn for turn in self._plan.scenario.turns if turn.before == "a blocked prompt"]
        stopped = self._witnesses.entries("interrupting")  # In a Stop hook, that leaves the result a success.
        failed_turns = [turn.attributes["error.type"] for turn in self._turns if turn.failed]
        if self._witnesses.killed_at is None and len(failed_turns) > len(have_failed) + len(blocked) + len(stopped):
            yield "a turn has a wrong ending", f"{failed_turns}, and the CLI gave {len(have_failed)} errors"
        if self._witnesses.killed_at is None and failed_turns.count("compaction_failed") != len(in_vain):
            yield "a turn has a wrong ending", f"{failed_turns}, and {len(in_vain)} compactions failed"

    # Turns add up to the CLI's cost, and a turn's parts add up to the turn.

    def _bill(self):
        billed = _sum(self._turns, "hookspan.cost.usd")
        stated = self._witnesses.cost_usd
        if self._witnesses.killed_at is None and billed < stated - CENT_FRACTION:
            yield "turns do not add up to the CLI's cost", f"${billed:.6f}, not ${stated:.6f}"
        if self._witnesses.killed_at is None and billed > stated + CENT_FRACTION:
            yield "turns add up to more than the CLI's cost", f"${billed:.6f}, not ${stated:.6f}"
        parts = sum(_sum(self._spans, name) for name in PARTS)
        if abs(billed - parts) > CENT_FRACTION:
            yield "parts do not add up to the turns", f"${parts:.6f} of ${billed:.6f}"
        other = _sum(self._turns, "hookspan.turn.other_cost.usd")
        answered = [exchange for exchange in self._witnesses.exchanges if exchange.usage]
        if abs(other) > CENT_FRACTION and all(
            each.purpose != "side call" and self._is_whole(each) for each in answered
        ):
            yield "other cost has no cause", f"${other:.6f} of ${billed:.6f}, so some chat has a wrong cost"
        scenario = self._plan.scenario
        is_switched = any(turn.before == "another model" for turn in scenario.turns)
        may_use_a_listed_model = is_switched or scenario.gateway == "renames the model"  # The CLI prices that name.
        for turn in self._turns:
            if turn.attributes.get("hookspan.turn.other_cost.usd", 0) < -CENT_FRACTION:
                yield "a turn's other cost is negative", str(turn.attributes["hookspan.turn.other_cost.usd"])
            is_unknown = self._plan.scenario.model == "local-llama" and turn.attributes.get("hookspan.cost.usd")
            if may_use_a_listed_model:
                is_unknown = is_unknown and "local-llama" in turn.attributes["hookspan.turn.charges"]
            if is_unknown and not turn.attributes.get("hookspan.cost.estimated"):
                yield "a made-up cost is shown as exact", str(turn.attributes["hookspan.cost.usd"])
        least, most = self.output_tokens()
        counted = _output_tokens(self._turns)
        if not least <= counted <= most:
            yield "turns do not add up to the tokens served", f"{counted} output tokens, not {least} to {most}"

    def output_tokens(self):
        """The least and the most that can have been billed."""
        answered = [exchange for exchange in self._witnesses.exchanges if exchange.usage]
        # The CLI does not bill the side call with which it tries out a new model.
        whole = [exchange for exchange in answered if self._is_whole(exchange) and exchange.purpose != "side call"]
        least = sum(exchange.counts[1] for exchange in whole)
        # For a stream that broke off, the CLI guesses a count from the text, of which a token has one letter at least.
        guessed = [len(json.dumps(exchange.served)) for exchange in answered if exchange not in whole]
        return least, least + sum(guessed) + sum(exchange.counts[1] for exchange in answered if exchange not in whole)

    # The trace is a tree, and with content off it has none.

    def _tree(self):
        for span in self._spans:
            if span.parent_id is None and not span.is_turn:
                yield "a span is outside every turn", span.name
            if span.parent_id and span.parent_id not in self._by_id:
                yield "a span's parent is missing", span.name
            if not self._has_content and "<<" in json.dumps([span.attributes, span.description], default=str):
                yield "content is off, and a span has some", span.name


def stored_and_billed_once(way, spans, bill, played):
    """A turn that came in by two ways is stored and billed once."""
    check = TraceCheck(way, spans, played.plan, played.witnesses)
    for finding in check.findings():
        if finding.kind.startswith(
            ("a response has", "a call has no span", "a call has several", "a chat has no response")
        ):
            yield finding
    least, most = check.output_tokens()
    billed = sum(row["output_tokens"] for row in bill)
    if not least <= billed <= most:
        yield Finding(way, "the bill is not the tokens served", f"{billed} output tokens, not {least} to {most}")


def _pair(exchanges, chats):
    """The chats of each exchange: by its id or, where that does not tell, by the order of their starts."""
    paired = {exchange.number: [] for exchange in exchanges}
    for chat in sorted(chats, key=lambda chat: chat.end):
        status = chat.attributes.get("http.response.status_code", 200)
        candidates = [
            exchange
            for exchange in exchanges
            if exchange.status == status and exchange.id == chat.attributes.get("gen_ai.response.id")
        ]
        tokens = chat.attributes.get("gen_ai.usage.input_tokens")
        same_tokens = [exchange for exchange in candidates if exchange.usage and exchange.counts[0] == tokens]
        unpaired = [exchange for exchange in candidates if not paired[exchange.number]]
        for exchange in (same_tokens or unpaired or candidates)[:1]:
            paired[exchange.number].append(chat)
    return paired


def _keys(heard):
    """One key for each new thing. The CLI says some things twice, but only a task's news can really come again."""
    seen = Counter()
    keys = []
    for each in heard:
        if each.kind == "summary" or (each.kind == "result" and each.text.startswith(PARENTS_CALL)):
            continue
        seen[each.kind, each.name] += 1
        if each.kind == "news" or seen[each.kind, each.name] == 1:
            keys.append((each.kind, each.name, seen[each.kind, each.name]))
    return keys


def _heard_by(chat):
    heard = []
    for message in _messages(chat, "input"):
        for part in message["parts"]:
            if part["type"] == "tool_call_response":
                heard.append(Heard("result", part["id"]))
            elif part["type"] == "uri":
                heard.append(Heard("file", part["uri"].rpartition("/")[2]))
            else:
                heard += marks_in(part["content"])
    return heard


def _precedes_last_prompt(key, new):
    """Whether it stands before the prompt that began the turn, and is no file of that prompt's."""
    begins = [place for place, each in enumerate(new) if each[0] in ("prompt", "news") and not each[1].endswith("b")]
    return bool(begins) and new.index(key) < begins[-1] and key[0] != "file"


def _with_news_last(keys):
    return sorted(keys, key=lambda key: key[0] == "news")


def _in_lanes(keys):
    """Where context and files stand among the rest depends on the model, so each kind has only its own order."""
    return [
        [key for key in keys if key[0] in kinds] for kinds in (("result", "prompt", "task", "news"), "context", "file")
    ]


def _gist(text):
    """A result without what the CLI appends to it, and without the paths that the gate rewrites."""
    return re.sub(r"\S*[/\\]\S*|(?<= )\.\.$", "PATH", text.partition("<system-reminder>")[0].strip())


def _says_something(exchange):
    return any(part["type"] in ("text", "tool_use") for part, _ in exchange.served)


def _messages(chat, side):
    return json.loads(chat.attributes.get(f"gen_ai.{side}.messages", "[]"))


def _sum(spans, name):
    return sum(span.attributes.get(name, 0) for span in spans)


def _output_tokens(turns):
    """A turn whose count is a lower bound has it only in its charges."""
    charges = [charge for turn in turns for charge in json.loads(turn.attributes.get("hookspan.turn.charges", "[]"))]
    return sum(charge["output_tokens"] or 0 for charge in charges)


def _name(exchange):
    return f"response {exchange.number} ({exchange.mark})"


def _span_times(span, since):
    return f"is from {(span.start - since) / 1e9:+.2f} s to {(span.end - since) / 1e9:+.2f} s"
