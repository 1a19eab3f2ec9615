"""Replaces base64, such as a screenshot in a tool's result, with its type and size.

Nobody can read it in a trace, it would fill the attribute, and the scrub cannot see what is in it.
"""

from __future__ import annotations

import re

from .._media import describe, type_of
from .bounds import note

_SHORTEST = 256
_LINE = 60  # Wrapped base64 has lines of at least this length.
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_ALPHABET_AS_A = bytes.maketrans(_ALPHABET, b"a" * len(_ALPHABET))
_SAMPLES = 32
_CHARACTER = "[A-Za-z0-9+/]"
_RUN = (
    rf"(?<!{_CHARACTER}){_CHARACTER}{{{_LINE},}}(?:\r?\n{_CHARACTER}{{{_LINE},}})*(?:(?:\r?\n{_CHARACTER}+)?={{1,2}})?"
)
_DATA_URL = rf"data:([\w.+/-]{{1,64}});base64,({_CHARACTER}+=*)"


def replace_blobs(text: str, unread: int = 0, whole: str = "") -> tuple[str, int]:
    """Returns `text` without its blobs, and how many characters are still unread.

    Of a very long value, only the start is scrubbed. `text` is then that start, `whole` is the value, and `unread`
    counts the characters that were cut off. A blob that runs up to the cut accounts for those, and leaves none.
    """
    if b"a" * _LINE not in text.encode("ascii", "replace").translate(_ALPHABET_AS_A):
        return text, unread  # Most texts have no blob, and this is much quicker than the pattern.

    def summary(match: re.Match[str]) -> str:
        nonlocal unread
        media_type, data = match.groups()
        if media_type is None:  # It is no data URL, so only its looks say that it is base64.
            data = "".join(match[0].split())
            if not _looks_encoded(data):
                return match[0]
        reaches_cut = unread and len(text) - match.end() <= _LINE + 1
        if not reaches_cut:
            return describe(data, media_type)
        described = _describe_cut_blob(data, media_type, whole=whole, unread=unread)
        unread = 0
        return described

    clean = re.sub(f"{_DATA_URL}|{_RUN}", summary, text)
    return clean, unread


def _describe_cut_blob(data: str, media_type: str | None, *, whole: str, unread: int) -> str:
    """The summary of a blob of which `data` is the start. Samples of the unread rest tell whether it goes on."""
    kind = type_of(data, media_type)
    starts = range(len(whole) - unread, len(whole), unread // _SAMPLES + 1)
    samples = "".join(whole[start : start + _LINE] for start in starts) + whole[-_LINE:]
    if re.fullmatch(f"{_CHARACTER}+=*", samples):
        padding = whole[-2:].count("=")
        return f"[{kind}, {(len(data) + unread) * 3 // 4 - padding} bytes]"
    return f"[{kind}, at least {len(data) * 3 // 4} bytes]{note(unread)}"


def _looks_encoded(data: str) -> bool:
    """Whether a run of base64's characters is base64, and not some other text with no spaces."""
    if len(data) < _SHORTEST:
        return False
    if data == data.lower() or data == data.upper():
        return False  # Hashes, DNA and rows of one letter have a single case.
    # A long list of paths has many slashes. So has the base64 of bytes that are all ones, but those stand in a row.
    return data.count("/") * 12 < len(data) or "////" in data
