"""Cuts text and plain JSON data to a size in bytes, and says what was cut."""

from __future__ import annotations

import re

from .._compiled import dumps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NOTE = r"""(?x)
    …\[ (?P<count>\d+) \ more\ (?P<unit>characters|items) \ cut\] \Z    # …[120 more items cut]
"""
_ROOM_FOR_NOTE = 48
_USEFUL_SHARE = 200  # Better a few items that can be read than many stubs.


def note(count: int, unit: str = "characters") -> str:
    """What stands in the place of the part that was cut."""
    return f"…[{count} more {unit} cut]"


def size(text: str) -> int:
    """The length of `text` in UTF-8."""
    if text.isascii():
        return len(text)
    return len(text.encode())


def fit_text(text: str, limit: int) -> str:
    """As much of the start of `text` as fits in `limit` bytes. A text that is cut twice has one note for both."""
    if size(text) <= limit:
        return text
    cut_before = 0
    if earlier := _note_at_end(text):
        text = text.removesuffix(earlier[0])
        cut_before = int(earlier["count"])

    longest_note = note(len(text) + cut_before)
    room = max(0, limit - size(longest_note))
    kept = text.encode()[:room].decode(errors="ignore")  # The cut may fall inside a character.
    return kept + note(len(text) - len(kept) + cut_before)


def fit_json(value: Any, limit: int) -> str:
    """`value` as JSON. Small members stay whole, and large ones share the room that is left."""
    whole = dumps(value)
    if size(whole) <= limit:
        return whole

    shrunk = dumps(_shrink(value, limit))
    only_a_note = dumps(note(len(shrunk)))
    empty = "{}"
    if isinstance(value, list):
        empty = "[]"
    for text in shrunk, only_a_note, empty:
        if size(text) <= limit:
            return text
    return "0"  # The shortest JSON that there is.


def _note_at_end(text: str) -> re.Match[str] | None:
    return re.search(_NOTE, text[-_ROOM_FOR_NOTE:])


def _shrink(value: Any, limit: int) -> Any:
    """A copy of `value` whose JSON has about `limit` bytes at most."""
    if isinstance(value, str):
        return _shrink_string(value, limit)
    if isinstance(value, dict):
        return _shrink_members(value, limit, is_list=False)
    if isinstance(value, list):
        return list(_shrink_members(dict(enumerate(value)), limit, is_list=True).values())
    return value


def _shrink_members(members: dict[Any, Any], limit: int, *, is_list: bool) -> dict[Any, Any]:
    """Keeps as many members as can each have a useful share, and then divides the rest of the room among them."""
    room = limit - _ROOM_FOR_NOTE
    least_share = min(_USEFUL_SHARE, max(_ROOM_FOR_NOTE, room // 16))
    last = next(reversed(members.values()), None)

    sizes = {}  # Of the members that are kept, by their keys.
    cut = 0
    for key, member in members.items():
        if member is last and (cut_before := _items_noted_by(member)):
            cut += cut_before
            continue
        member_size = size(dumps(member))
        needed = min(member_size, least_share) + len(",")
        if not is_list:
            needed += size(dumps(key)) + len(":")
        would_leave_gap = is_list and cut > 0
        if needed > room or would_leave_gap:
            cut += 1
        else:
            room -= needed
            sizes[key] = member_size

    wants = [max(0, member_size - least_share) for member_size in sizes.values()]
    share = least_share + _fair_share(wants, room)
    kept = {}
    for key, member_size in sizes.items():
        kept[key] = members[key]
        if member_size > share:
            kept[key] = _shrink(members[key], share)
    if cut:
        kept["…"] = note(cut, "items")
    return kept


def _items_noted_by(member: object) -> int:
    """How many items an earlier cut took, if `member` is its note. Otherwise 0."""
    if not isinstance(member, str):
        return 0
    earlier = _note_at_end(member)
    if earlier and earlier[0] == member and earlier["unit"] == "items":
        return int(earlier["count"])
    return 0


def _fair_share(wants: list[int], room: int) -> int:
    """The most that each may have so that all together fit in `room`."""
    for served, want in enumerate(sorted(wants)):
        waiting = len(wants) - served
        if want * waiting > room:
            return room // waiting
        room -= want
    return max(wants, default=0)


def _shrink_string(text: str, limit: int) -> str:
    """Escapes make a string longer in JSON, so it is cut again until it fits."""
    allowed = limit - len('""')
    while True:
        kept = fit_text(text, allowed)
        size_in_json = size(dumps(kept))
        if size_in_json <= limit or allowed <= 0:
            return kept
        allowed = min(allowed - 1, size(kept) * limit // size_in_json)
