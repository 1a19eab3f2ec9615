"""What a row opens to: what went in and what came out, and then the rest of its attributes."""

from __future__ import annotations

from ... import _names as names
from ... import tools
from ...store.spans import StoredSpan
from .. import describe
from .captions import kind_of, parts_of, said_in, shortened
from .diffs import take_diff
from .passages import Passage, Piece, passage
from .terminal import drawn


class Contents:
    """No text is given twice. Each is cut to the `longest`, unless that is None."""

    def __init__(self, span: StoredSpan, longest: int | None) -> None:
        self.passages: list[Passage] = []
        self._span = span
        self._longest = longest
        self._shown: set[str] = set()

        kind = kind_of(span.name)
        if kind == "call":
            self._add_input()
            self._add_output()
        elif kind == "chat":
            self._shown.add(names.INPUT_MESSAGES)  # The results in it have rows of their own.
            self._add_prose("New in its input, besides results", _told(span), lines=4)
            self._add_prose("Thinking", said_in(span, names.OUTPUT_MESSAGES, "reasoning"))
            self._add_prose("Said", said_in(span, names.OUTPUT_MESSAGES, "text"))
        elif kind == "agent":
            self._add_prose("Prompt", self._take(names.INPUT_VALUE), lines=8)
            self._add_prose("Answer", self._take(names.OUTPUT_VALUE))
            self._shown |= {names.INPUT_MESSAGES, names.OUTPUT_MESSAGES}  # They say the same again.
        elif kind == "hook":
            self._add_prose("Reason", self._take(names.HOOK_REASON) or self._take(names.PERMISSION_REASON))
            self._add("Answer", self._take(names.OUTPUT_VALUE))
            self._add("Input", self._take(names.INPUT_VALUE), lines=8)
        self._add_status()

    def raw(self) -> str:
        span = self._span
        facts = [("name", span.name), ("trace_id", span.trace_id), ("span_id", span.span_id)]
        for name, value in sorted(span.attributes.items()):
            if name not in self._shown:
                facts.append((name, str(value)))
        for event in span.events:
            facts.append((f"event {event['name']}", describe.laid_out(event["attributes"])))
        lines = []
        for name, text in facts:
            if self._longest is not None:
                text = shortened(text, self._longest)
            lines.append(f"{name} = {text}".replace("\n", "\n    "))
        return "\n".join(lines)

    def _add_input(self) -> None:
        arguments = describe.value_of(self._span, names.TOOL_ARGUMENTS)
        if arguments is None:
            return
        self._shown.add(names.TOOL_ARGUMENTS)
        if not isinstance(arguments, dict):
            arguments = {"input": arguments}

        diff = []
        if tools.is_file_writer(_tool_of(self._span)):
            diff = take_diff(arguments)
        for name in ("command", "cmd"):
            if isinstance(arguments.get(name), str):
                self._add("Command", arguments.pop(name))
        if arguments:
            self._add("Input", describe.laid_out(arguments))
        if diff:
            self.passages.append(passage("Change", diff, lines=30, longest=self._longest))

    def _add_output(self) -> None:
        if names.TOOL_RESULT not in self._span.attributes:
            return
        self._shown.add(names.TOOL_RESULT)
        pieces = _output_of(self._span)
        if not any(piece.text for piece in pieces):
            pieces = [Piece("(empty)", style="dim")]
        has_failed = self._span.failed and not self._span.has_unknown_outcome
        self.passages.append(passage("Output", pieces, shows_end=has_failed, longest=self._longest))

    def _add_status(self) -> None:
        """A failed call's description is mostly the start of its result, which is shown already."""
        description = self._span.description
        if not description or description[:80] in str(self._span.attributes.get(names.TOOL_RESULT, "")):
            return
        status = passage("Status", drawn(description), shows_end=True)
        if kind_of(self._span.name) == "hook":
            self.passages.insert(0, status)
        else:
            self.passages.append(status)

    def _take(self, name: str) -> str:
        self._shown.add(name)
        value = describe.value_of(self._span, name)
        if value is None:
            return ""
        return describe.laid_out(value)

    def _add(self, title: str, text: str, form: str = "code", lines: int = 20) -> None:
        if text:
            self.passages.append(passage(title, [Piece(text)], form=form, lines=lines, longest=self._longest))

    def _add_prose(self, title: str, text: str, lines: int = 14) -> None:
        self._add(title, text, form="prose", lines=lines)


def last_words(span: StoredSpan) -> Passage | None:
    """The end of what a failure said, which is where a command gives its cause."""
    if span.attributes.get(names.TOOL_RESULT):
        return passage("", _output_of(span), lines=4, shows_end=True)
    if span.description:
        return passage("", drawn(span.description), lines=4, shows_end=True)
    return None


def _told(chat: StoredSpan) -> str:
    """Prompts, the context that hooks added, and the names of attached files."""
    attached = [str(part.get("uri")) for part in parts_of(chat, names.INPUT_MESSAGES, "uri")]
    return "\n".join([said_in(chat, names.INPUT_MESSAGES, "text"), *attached]).strip()


def _output_of(span: StoredSpan) -> list[Piece]:
    result = str(span.attributes[names.TOOL_RESULT])
    if tools.is_reader(_tool_of(span)):  # A file's own codes and carriage returns were never meant for a terminal.
        return [Piece(result)]
    return drawn(result)


def _tool_of(span: StoredSpan) -> str:
    return span.name.partition(" ")[2]
