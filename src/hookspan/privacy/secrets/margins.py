"""Takes off what a tool has put before each line of a file: its number, a diff's sign, a file's or a service's name.

Many rules depend on how a line begins or how far it is indented. With the margin gone, they read the file itself.
"""

from __future__ import annotations

import bisect

from .values import compiled

_MARGINS = (
    r" {0,8}\d{1,7}(?:\t|→)",  # The Read tool and `cat -n`.
    # `grep -n`. A line of .pgpass begins alike, with a host and a port.
    r"(?![^:\n]{1,128}:\d{4,5}:[\w*-]+:[\w.*@-]+:)(?:[\w-]{0,64}[./][\w./-]{1,200}?[:-])?\d{1,5}[:-](?!\d)",
    r"[\w.-]{1,64}[-_]\d{1,3} {1,32}\| ",  # `docker compose logs`.
    r"(?:[^\t\n]{1,80}\t[^\t\n]{1,80}\t)?\d{4}-\d\d-\d\dT[\d:.]{8,18}Z ",  # A CI job's log.
)
_ANY_MARGIN = "|".join(f"({margin})" for margin in _MARGINS)
_DIFF = r"[+ ]|-(?!----[BE])"  # The dashes of a key's BEGIN and END lines are no sign.


def margin_of(text: str) -> str | None:
    """The pattern of the margin that the lines of `text` have, if they have one."""
    if "\n" not in text:
        return None
    if first := compiled(_ANY_MARGIN).match(text):
        return f"(?m)^(?:{_MARGINS[(first.lastindex or 1) - 1]})"
    if text.startswith("@@ -") or "\n@@ -" in text:
        return f"(?m)^(?:{_DIFF})"
    return None


def with_margins(stretches: list[tuple[int, int]], text: str, margin: str) -> list[tuple[int, int]]:
    """Where these stretches, which were found with the margins off, are in `text`."""
    if not stretches:
        return stretches
    line_starts = [0]  # With the margins off.
    removed = [0]  # How much was taken off up to each of those.
    for found in compiled(margin).finditer(text):
        line_starts.append(found.start() - removed[-1])
        removed.append(removed[-1] + len(found[0]))

    def moved(place: int) -> int:
        return place + removed[bisect.bisect_right(line_starts, place) - 1]

    return [(moved(start), moved(end - 1) + 1) for start, end in stretches]
