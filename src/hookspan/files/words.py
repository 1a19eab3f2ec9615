"""The words of a file, as far as no formatter would change them. Each is kept as a hash of two bytes.

A formatter moves words between lines, and changes what lies between them: spacing, the kind of quotes, trailing commas,
semicolons, and parentheses that only group. So those are left out, or all look alike. This knows no language, and errs
toward calling a change formatting only where it is punctuation of those kinds.
"""

from __future__ import annotations

import functools
import re
import zlib
from dataclasses import dataclass

_WORD = re.compile(
    rb"""
      (?<![\w.])(?P<number>\d[\d_]{0,40}\.(?:\d{1,40}|(?![A-Za-z_.]))|\.\d{1,40}|0[xXbBoO]\w{1,64})
    | (?<=\#)(?P<colour>[0-9A-Fa-f]{3,8}\b)
    | (?P<filler>[uU](?=['"])|\{['"][ ]['"]\}|(?<=[|: ]-)-{1,400}(?=[ :]{0,2}\|))
    | [\w\x80-\xff]+
    | (?<![\w'"])['"](?P<key>\w{1,100})['"](?=\s{0,80}:)
    | (?P<seam>(?<!['"])['"][ ]{0,8}\r?\n[ \t]{0,200}[fbr]{0,2}['"](?!['"]))
    | (?P<quote>(?:\\{0,8}['"])+)
    | (?P<nothing>;|\\(?=\r?\n)|,(?=\s{0,400}(?:(?:\#|//)[^\n]{0,400}\s{1,400})?(?:[)\]}>=]|\Z)))
    | [^ \t\r\f\v]
    """,
    re.VERBOSE,
)
_KEYWORDS = frozenset(
    b"and assert async await case del elif else except for from if import in is not of or raise return throw "
    b"typeof while with yield".split()
)
# Parentheses are needed around a loose operator that stands next to a tight one, and no formatter touches those.
_TIGHTNESS = {b"or": 1, b"|": 1, b"and": 2, b"&": 2, b"not": 3, b"+": 4, b"-": 4, b"*": 5, b"/": 5, b"%": 5, b"!": 6}


@dataclass(slots=True)
class _Group:
    line: int
    place: int
    before: bytes
    is_call: bool
    loosest: int = 9


def words_of(data: bytes) -> list[bytes]:
    """For each line, its words' hashes end to end."""
    lines = [bytearray()]
    groups: list[_Group] = []
    closed = None
    before = earlier = b""
    for found in _WORD.finditer(data):
        word = _as_formatted(found)
        if word == b"\n":
            lines.append(bytearray())
        elif word and not (word == b"|" and before in (b"=", b":")):  # A wrapped union type gains such a bar.
            if closed and _is_needed(closed, word):
                lines[closed.line][closed.place : closed.place] = _hash(b"(")
            closed = None
            if word == b"(":
                is_call = (before[-1:].isalnum() or before[-1:] == b"_") and before not in _KEYWORDS
                is_call &= earlier not in (b"class", b"new")  # There, empty parentheses come and go.
                groups.append(_Group(len(lines) - 1, len(lines[-1]), before, is_call))
                lines[-1] += _hash(word) if is_call else b""
            elif word == b")" and groups:
                group = groups.pop()
                closed = None if group.is_call else group
                lines[-1] += _hash(word) if group.is_call else b""
            else:
                lines[-1] += _hash(word)
                if groups and word in _TIGHTNESS:
                    groups[-1].loosest = min(groups[-1].loosest, _TIGHTNESS[word])
            earlier, before = before, word
    if closed and _is_needed(closed, b""):
        lines[closed.line][closed.place : closed.place] = _hash(b"(")
    return list(map(bytes, lines))


def _as_formatted(found: re.Match[bytes]) -> bytes:
    """At a seam, one string goes on in the next line's, and a formatter may make the two one.

    Filler is Python's `u` before a string, JSX's `{" "}`, and the length of a rule in a Markdown table.
    """
    kind = found.lastgroup
    if kind is None:
        return found[0]
    if kind == "colour":
        return found[0].lower()
    if kind == "number":
        return b"0" + found[0].lower().strip(b"0") if b"." in found[0] else found[0].lower()
    return {"key": found["key"], "quote": b'"', "seam": b"\n", "nothing": b"", "filler": b""}[kind]


def _is_needed(group: _Group, after: bytes) -> bool:
    return max(_TIGHTNESS.get(group.before, 0), _TIGHTNESS.get(after, 0)) > group.loosest


@functools.lru_cache(maxsize=1 << 14)
def _hash(word: bytes) -> bytes:
    return zlib.crc32(word).to_bytes(4, "big")[:2]
