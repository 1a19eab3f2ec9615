"""Says what is to be forgotten: a `Request` as the user made it, and the `Scope` that it comes to."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    """What was asked to be forgotten: a user, a session, or all before some time.

    Attributes:
        users: One user's id, in each form that it may be stored in.
        session: A session's id.
        before: The time before which all goes, in nanoseconds.
        users_conversations: Those that the hooks' files know to be the user's. The store may have none of their turns.
    """

    users: tuple[str, ...] = ()
    session: str | None = None
    before: int = 0
    users_conversations: frozenset[str] = frozenset()

    @property
    def ids(self) -> tuple[str, ...]:
        """The ids that the request names. One for old data names none."""
        if self.session is None:
            return self.users
        return (self.session,)


@dataclass
class Scope:
    """A request in the terms of the files that know nothing of users. A conversation is an agent's own session.

    Attributes:
        conversations: Those that go as a whole.
        stretches: For the conversations that also hold someone else's turns, the start and end of each turn that goes.
        traces: Those that keep no turn.
        calls: The conversation and the id of each tool call that goes.
    """

    request: Request
    conversations: set[str] = field(default_factory=set)
    stretches: defaultdict[str, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    traces: set[str] = field(default_factory=set)
    calls: set[tuple[str, str]] = field(default_factory=set)

    @property
    def ids(self) -> set[str]:
        """The ids that may be left in no file."""
        return {*self.request.ids, *self.conversations}

    def covers(self, conversation: str | None, at: int) -> bool:
        """Whether something that happened in this conversation at this time goes."""
        if at < self.request.before or conversation in self.conversations:
            return True
        return any(start <= at < end for start, end in self.stretches.get(conversation or "", []))


def mentions(text: str, ids: Collection[str]) -> bool:
    """Whether one of the ids is in the text as a word of its own. `ann` is not in `joanna` or `ann-2`."""
    return any(re.search(rf"(?<![\w-]){re.escape(id_)}(?![\w-])", text) for id_ in ids if id_ in text)
