"""Turns a file into fingerprints of its lines, so that versions can be stored and compared without their text.

A fingerprint is a number of 64 bits. From the top:

- 48 are a hash of the line without its white space. They are its *identity*, which indenting does not change.
- 15 are a hash of the line as it stands.
- 1 says whether it is *distinctive*, which is that it holds a letter or a digit.

Beside them, `Text` has each line's `words`, by which `reflow` follows a line through a formatter.
"""

from __future__ import annotations

import hashlib
import itertools
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

from .words import words_of

LARGEST = 1_000_000  # Bytes. The lines of a larger file are not tracked.
Lines = tuple[int, ...]  # A file, as the fingerprint of each line.

_BINARY_PROBE = 8000  # As git does, a file is taken for binary if it has a NUL among this many bytes.
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_WORDY = re.compile(rb"[\w\x80-\xff]")


class Text(tuple[int, ...]):
    """Lines whose words are known too. Those from a ledger of format 1 are not."""

    words: Sequence[bytes]

    def __new__(cls, lines: Iterable[int], words: Sequence[bytes]) -> Text:
        text = super().__new__(cls, lines)
        text.words = words
        return text


def split(data: bytes) -> list[bytes]:
    """A file's lines as git counts them, without their ends."""
    if not data:
        return []
    return [line.removesuffix(b"\r") for line in data.removesuffix(b"\n").split(b"\n")]


def fingerprints(data: bytes) -> Lines | None:
    """The fingerprint of each line of a file, or None if the file is binary or very large."""
    if len(data) > LARGEST or b"\0" in data[:_BINARY_PROBE]:
        return None
    data = data.removeprefix(_BYTE_ORDER_MARK)
    lines = split(data)
    return Text(map(_fingerprint, lines), words_of(data)[: len(lines)])


def _fingerprint(line: bytes) -> int:
    without_spaces = b"".join(line.split())
    identity_bits = int.from_bytes(hashlib.blake2b(without_spaces, digest_size=6).digest(), "big")
    spelling_bits = zlib.crc32(line) & 0x7FFF
    distinctive_bit = bool(_WORDY.search(line))
    return identity_bits << 16 | spelling_bits << 1 | distinctive_bit


def identity(line: int) -> int:
    """The part of a fingerprint that is the same for lines which differ only in white space."""
    return line >> 16


def is_distinctive(line: int) -> bool:
    """Whether a line has a letter or digit. A blank line or a lone bracket says nothing about where it came from."""
    return bool(line & 1)


def tally(lines: Iterable[int] | None) -> Counter[int]:
    """How often each line occurs, by its identity."""
    return Counter(map(identity, lines or ()))


def packed(numbers: Sequence[int]) -> bytes:
    """Fingerprints or authors as the ledger stores them, in eight bytes each."""
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def unpacked(data: bytes) -> Lines:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def packed_words(lines: Lines | None) -> bytes | None:
    """A file's words as the ledger stores them: each line's length in four bytes, and then all the words."""
    if not isinstance(lines, Text):
        return None
    return struct.pack(f"<{len(lines)}I", *map(len, lines.words)) + b"".join(lines.words)


def unpacked_text(data: bytes, words: bytes | None) -> Lines:
    """A file from what `packed` and `packed_words` made of it."""
    lines = unpacked(data)
    if words is None:
        return lines
    lengths = struct.unpack_from(f"<{len(lines)}I", words)
    offsets = itertools.accumulate(lengths, initial=4 * len(lines))
    return Text(lines, [words[start:end] for start, end in itertools.pairwise(offsets)])
