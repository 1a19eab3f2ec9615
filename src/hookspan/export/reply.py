"""What became of one attempt to hand spans over."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reply:
    """`retry_after` is in seconds. `rejected` counts the spans that a backend left out of a request that it took."""

    verdict: Literal["taken", "later", "too large", "refused"]
    cause: str = ""
    retry_after: float | None = None
    rejected: int = 0
