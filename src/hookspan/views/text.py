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
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.2f} s" if seconds < 100 else f"{seconds / 60:.1f} min"
