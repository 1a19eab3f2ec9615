"""Decides what may leave the machine.

The user's choices are a `Policy`, and a `Gate` applies one to each value, in four steps:

1. The `allowlist` says whether the value may be exported at all. `private_calls` and `tool_names` say which calls are
   private, and `switches` whether the environment turns content off.
2. The `scrub` takes out `paths`, `logins`, `secrets`, `personal` data and base64 `blobs`. It sees through a terminal's
   `colours` and an agent's `cuts`, and learns secrets from `call_outputs`.
3. The user's own `mask` runs.
4. `bounds` cuts the value to size.

`withheld` leaves a note of a session's policy for a later import, and `gated` tells the exporter what the gates know.
"""

from .gate import Gate
from .policy import Policy

__all__ = ["Gate", "Policy"]
