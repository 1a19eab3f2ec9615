"""What became of one attempt to hand spans or metrics over."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["taken", "later", "too large", "refused"]


@dataclass(frozen=True)
class Reply:
    """A destination's answer to one attempt. `delivery` says what follows from each verdict."""

    verdict: Verdict
    cause: str = ""  # Why not all was taken, in words for the user.
    retry_after: float | None = None  # The seconds that the backend has asked us to wait.
    rejected: int = 0  # How many the backend left out of a request that it took. It does not say which.
    blames_data: bool = False  # It refused this request for what was in it, and may take the next.

    def lost_of(self, count: int) -> int:
        """How many of the `count` spans in the request did not arrive."""
        if self.verdict == "taken":
            return min(self.rejected, count)
        return count
