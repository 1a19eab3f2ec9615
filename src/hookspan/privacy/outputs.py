"""Reads a call's output in the light of what the call asked for, and teaches the scrub the secrets in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from .colours import without_colours
from .secrets.budget import Budget, OverBudgetError
from .secrets.commands import request_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .secrets import Secrets
    from .secrets.commands import Request

# Where the agents' results have what a command printed, or what a file holds.
_TEXT_FIELDS = ("stdout", "output", "content", "text", "file", "textResultForLlm")
_DEEPEST = 4
_MOST_BLOCKS = 4
_LONGEST_OUTPUT = 16_384
_MOST_WAITING = 256
_WORK = 15_000  # In the units of `Cost`.


class Outputs:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._waiting: dict[str, Request] = {}

    def learn(self, tool_input: object, *results: object) -> None:
        """For a place that has both a call's input and its result or error."""
        if any(results) and (request := request_of(tool_input)):
            self._learn(request, results)

    def expect(self, call_id: str, tool_input: object) -> None:
        """A model has asked for this call. The next chat's input will have its result, but not its input."""
        if request := request_of(tool_input):
            if len(self._waiting) >= _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._waiting[call_id] = request

    def learn_expected(self, call_id: str, result: object) -> None:
        if request := self._waiting.get(call_id):
            self._learn(request, result)

    def _learn(self, request: Request, result: object) -> None:
        found: list[str] = []
        budget = Budget(_WORK)
        with suppress(OverBudgetError):  # The other finders still read all of the output.
            for text in _texts_in(result):
                for secret in request.secrets_in(without_colours(text[:_LONGEST_OUTPUT]), budget):
                    found.append(secret)
        self._secrets.add_printed(found)


def _texts_in(result: object, depth: int = 0) -> Iterator[str]:
    if isinstance(result, str):
        yield result
    elif depth < _DEEPEST and isinstance(result, Mapping):
        for field in _TEXT_FIELDS:
            yield from _texts_in(result.get(field), depth + 1)
    elif depth < _DEEPEST and isinstance(result, (list, tuple)):
        for block in result[:_MOST_BLOCKS]:
            yield from _texts_in(block, depth + 1)
