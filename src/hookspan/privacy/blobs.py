"""Replaces base64 with its type and size."""

from __future__ import annotations

import re

from .._media import describe, type_of
from .bounds import note

_SHORTEST = 256
_LINE = 60  # Wrapped base64 has lines of at least this length.
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_MASK = bytes(ord("a" if byte in _ALPHABET else " ") for byte in range(256))
_CHARACTER = "[A-Za-z0-9+/]"
_RUN = (
    rf"(?<!{_CHARACTER}){_CHARACTER}{{{_LINE},}}(?:\r?\n{_CHARACTER}{{{_LINE},}})*(?:(?:\r?\n{_CHARACTER}+)?={{1,2}})?"
)
_DATA_URL = rf"data:([\w.+/-]{{1,64}});base64,({_CHARACTER}+=*)"


def replace_blobs(text: str, unread: int = 0, whole: str = "") -> tuple[str, int]:
    """`text` without its blobs. It stands for all but the last `unread` characters of `whole`.

    Also returns how many of those are left once a blob at the end has accounted for them.
    """
    if b"a" * _LINE not in text.encode("ascii", "replace").translate(_MASK):
        return text, unread

    def summary(match: re.Match[str]) -> str:
        nonlocal unread
        media_type, data = match.groups() if match.lastindex else (None, "".join(match[0].split()))
        if not media_type and not _looks_encoded(data):
            return match[0]
        if not unread or len(text) - match.end() > _LINE + 1:
            return describe(data, media_type)
        rest, unread, kind = unread, 0, type_of(data, media_type)
        samples = [whole[start : start + _LINE] for start in range(len(whole) - rest, len(whole), rest // 32 + 1)]
        if re.fullmatch(f"{_CHARACTER}+=*", "".join([*samples, whole[-_LINE:]])):
            return f"[{kind}, {(len(data) + rest) * 3 // 4 - whole[-2:].count('=')} bytes]"
        return f"[{kind}, at least {len(data) * 3 // 4} bytes]{note(rest)}"

    clean = re.sub(f"{_DATA_URL}|{_RUN}", summary, text)
    return clean, unread


def _looks_encoded(data: str) -> bool:
    # Hashes, DNA and rows of one letter have a single case; long lists of paths have many slashes.
    mixed = data != data.lower() and data != data.upper()
    return len(data) >= _SHORTEST and mixed and (data.count("/") * 12 < len(data) or "////" in data)
