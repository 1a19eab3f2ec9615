"""Teaches the scrub the secrets in a call's output that only the call's input gives away.

A bare word in an output is harmless, unless the command was `echo $API_KEY`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from .colours import without_colours
from .secrets.asked_for import request_of
from .secrets.budget import Budget, OverBudgetError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .secrets import Secrets
    from .secrets.asked_for import Request

# Where the agents' results have what a command printed, or what a file holds.
_TEXT_FIELDS = ("stdout", "output", "content", "text", "file", "textResultForLlm")
_DEEPEST = 4
_MOST_BLOCKS = 4
_LONGEST_OUTPUT = 16_384
_MOST_WAITING = 256
_WORK = 15_000  # In the units of `Cost`.


class Outputs:
    """Pairs one agent's calls with their outputs, and adds the secrets that they printed to `secrets`."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._waiting: dict[str, Request] = {}

    def learn(self, tool_input: object, *results: object) -> None:
        """Learns from a call whose input is at hand along with its result or error, as in a hook's payload."""
        if any(results) and (request := request_of(tool_input)):
            self._learn(request, results)

    def expect(self, call_id: str, tool_input: object) -> None:
        """Remembers what a call asks for. The next chat's input will have its result, but not its input."""
        if request := request_of(tool_input):
            if len(self._waiting) >= _MOST_WAITING:
                oldest = next(iter(self._waiting))
                del self._waiting[oldest]
            self._waiting[call_id] = request

    def learn_expected(self, call_id: str, result: object) -> None:
        """Learns from the result of a call that `expect` was told of."""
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
    """The texts in a result that a command printed or a file held, in whichever shape the agent gives it."""
    if isinstance(result, str):
        yield result
    elif depth < _DEEPEST and isinstance(result, Mapping):
        for field in _TEXT_FIELDS:
            yield from _texts_in(result.get(field), depth + 1)
    elif depth < _DEEPEST and isinstance(result, (list, tuple)):
        for block in result[:_MOST_BLOCKS]:
            yield from _texts_in(block, depth + 1)
