"""Values as short, harmless text."""

from __future__ import annotations

import re

# Control characters, those that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BREAK = re.compile(r"(?:\r?\n|\t)[ \t\r\n]*")


def plain(value: object) -> str:
    """`value` on one line, with anything that a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], _BREAK.sub(" ", str(value)))


def harmless(text: str) -> str:
    """`text` with its lines and tabs, and with anything else that a terminal would act on spelled out."""
    return _UNSAFE.sub(_spelled_unless_layout, text.replace("\r\n", "\n"))


def _spelled_unless_layout(match: re.Match[str]) -> str:
    if match[0] in "\n\t":
        return match[0]
    return ascii(match[0])[1:-1]


def lines_of(value: object) -> list[str]:
    return [plain(line.expandtabs(4)) for line in str(value).replace("\r\n", "\n").rstrip().split("\n")]


def counted(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def duration(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    if seconds < 0.01:
        return f"{seconds * 1000:.1f} ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 100:
        return f"{seconds:.2f} s"
    return f"{seconds / 60:.1f} min"
