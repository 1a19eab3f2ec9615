"""Leaves the notes from which an import learns what this client withheld."""

from __future__ import annotations

from ..privacy import Policy, withheld


class Noting:
    """Each session is noted as it begins, since the app may be killed, and again with its first response."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._session_id: str | None = None
        self._has_response = False

    def session_seen(self, session_id: str | None) -> None:
        if session_id and session_id != self._session_id:
            self._session_id = session_id
            self._has_response = False
            withheld.note_soon(self._policy, session_id)

    def response_seen(self, response_id: str | None) -> None:
        if self._session_id and response_id and not self._has_response:
            self._has_response = True
            withheld.note_soon(self._policy, self._session_id, response_id)
