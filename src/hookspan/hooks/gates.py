"""Sets up the privacy gate for a hook, a flush or an import.

A flush reads the agent's log, which has passed no gate. So it must be at least as strict as each hook was, and the
hooks spool their policy for it.
"""

from __future__ import annotations

import os

from ..privacy import Gate, Policy
from ..privacy.paths import CONFIG, PROJECT
from ..privacy.policy import changed, strictest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .record import Record

_HOME_VARIABLES = ("CODEX_HOME", "COPILOT_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCODE_CONFIG_DIR")


def gate_for(
    policy: Policy, records: Sequence[Record], project: str | None = None, *, is_awaited: bool = False
) -> Gate:
    """A gate that knows the folders which the records name, and the secrets in this process's environment.

    Paths become relative to where the session began, even if the agent has since changed its folder. `is_awaited` is
    for a hook, which the agent waits for. A flush and an import take the time that each value needs.
    """
    gate = Gate(policy, is_awaited=is_awaited)
    gate.paths.add(project, PROJECT)
    if records:
        gate.paths.add(records[0].project, PROJECT)
    for name in _HOME_VARIABLES:
        gate.paths.add(os.environ.get(name), CONFIG)
    for record in records:
        gate.paths.learn({"cwd": record.event.cwd, "transcript_path": record.event.log})
        for folder in record.added:
            gate.paths.add(folder)
    gate.paths.add_process()
    gate.secrets.learn(os.environ)
    return gate


def policy_as_json(policy: Policy) -> dict[str, Any]:
    """The policy as a record keeps it. The key is left out, since the spool must not hold it beside its pseudonyms."""
    fields = {name: value for name, value in vars(policy).items() if name not in ("mask", "pseudonym_key")}
    return {**fields, "redact": [pattern.pattern for pattern in policy.redact]}


def held_to_records(policy: Policy, records: Sequence[Record]) -> Policy:
    """A policy that allows only what `policy` and the policy of each record all allow."""
    distinct = {repr(record.policy): record.policy for record in records}
    spooled = [_policy_from_json(each) for each in distinct.values()]
    every = [policy, *spooled]
    return changed(
        strictest(*every),
        content=all(each.content is not False for each in every),
        allow_fields=(),
        instructions=all(each.instructions for each in every),
        project=all(each.project for each in every),
    )


def _policy_from_json(stored: Mapping[str, Any]) -> Policy:
    """A record from an older release lacks the later settings. One that lacks any other is damaged, and raises."""
    return Policy(
        version=stored["version"],
        content=stored["content"],
        deny_fields=stored["deny_fields"],
        private_tools=stored["private_tools"],
        redact=stored["redact"],
        max_bytes=stored["max_bytes"],
        instructions=stored.get("instructions", False),
        project=stored.get("project", False),
        personal=stored.get("personal", ()),
    )
