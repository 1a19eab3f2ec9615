"""Compares the fields in the cassettes with the allowlist. Run as a module, it rewrites the table in the docs."""

import itertools
import re

from hookspan.agents import hook_format
from hookspan.privacy.allowlist import DROPPED, INPUT
from recorded.payloads import ROOT, sdk_fields
from recorded.scenarios import EVENTS

ALLOWLIST = "src/hookspan/privacy/allowlist.py"
PAGE = ROOT / "docs" / "reference" / "sdk-versions.md"
GENERATED = re.compile(r"(?s)(?<=<!-- generated -->\n).*(?=<!-- /generated -->)")
# Kept fields that a version is known to have stopped sending, as (version, event, field).
GONE = set()


def problems(versions):
    found = [
        f"{version} sends `{field}` in {event}, which the allowlist neither keeps nor drops. "
        f"Review it, and add it to a new version in {ALLOWLIST}."
        for version, events in versions.items()
        for event, fields in events.items()
        for field in sorted(fields - INPUT.keys())
    ]
    for (older, before), (newer, after) in itertools.pairwise(versions.items()):
        found += [
            f"{newer} no longer sends `{field}` in {event}, which {older} sent and {ALLOWLIST} keeps. "
            "Look for a new name; if it is gone for good, add it to GONE in tests/recorded/drift.py."
            for event, fields in before.items()
            for field in sorted(fields - after.get(event, set()))
            if field in INPUT and INPUT[field].kind != DROPPED and (newer, event, field) not in GONE
        ]
    return found


def agent_problems(agent, version, events):
    known = INPUT.keys() | hook_format(agent).FIELDS.keys()
    return [
        f"{agent} {version} sends `{field}` in {event}, which is neither in {ALLOWLIST} "
        f"nor in FIELDS in src/hookspan/agents/{agent}/hooks.py. Review it."
        for event, fields in events.items()
        for field in sorted(fields - known)
    ]


def table(versions):
    lines = [f"| Field | Events | {' | '.join(versions)} | Allowlist |", "|---" * (len(versions) + 3) + "|"]
    for name, field in INPUT.items():
        events = sorted({event for sent in versions.values() for event, fields in sent.items() if name in fields})
        marks = ["yes" if any(name in fields for fields in sent.values()) else "" for sent in versions.values()]
        verdict = "dropped" if field.kind == DROPPED else f"{field.kind}, from version {field.since}"
        where = ", ".join(events) if len(events) <= 4 else f"{len(events)} events"
        lines.append(f"| `{name}` | {where or 'none recorded'} | {' | '.join(marks)} | {verdict} |")
    lines += ["", "| Version | Events with no recording |", "|---|---|"]
    lines += [f"| {version} | {', '.join(e for e in EVENTS if e not in sent)} |" for version, sent in versions.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(GENERATED.sub(lambda _: table(sdk_fields()), PAGE.read_text()))
