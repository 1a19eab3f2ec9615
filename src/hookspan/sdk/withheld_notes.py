"""Records on disk what a traced client withheld from each session's trace.

The CLI's transcript of the session still has all of it. A later `hookspan import` reads these notes, so that it does
not export what the client's policy kept back.
"""

from __future__ import annotations

from ..privacy import Gate, withheld


class WithheldNotes:
    """Decides when one client writes a note.

    A session is noted as it begins, since the application may be killed, and again whenever there is more to say.
    """

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._session_id: str | None = None
        self._response_id: str | None = None  # The first in this session.
        self._noted_secrets = 0  # How many the last note had.

    def session_seen(self, session_id: str | None) -> None:
        if session_id and session_id != self._session_id:
            self._session_id = session_id
            self._response_id = None
            self._note()

    def response_seen(self, response_id: str | None) -> None:
        if response_id and self._response_id is None:
            self._response_id = response_id
            self._note()

    def note_new_secrets(self) -> None:
        """Notes the secrets that the gate has masked by their values since the last note."""
        if len(self._gate.secrets.met) > self._noted_secrets:
            self._note()

    def _note(self) -> None:
        if self._session_id:
            secrets = self._gate.secrets.met
            self._noted_secrets = len(secrets)
            withheld.note_soon(self._gate.policy, self._session_id, self._response_id, secrets)
