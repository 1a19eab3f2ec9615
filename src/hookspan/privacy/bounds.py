"""Cuts text and plain JSON data to a size in bytes, and says what was cut."""

from __future__ import annotations

import re

from .._compiled import dumps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NOTE = r"…\[(\d+) more (?:characters|items) cut\]\Z"
_ROOM_FOR_NOTE = 48
_USEFUL_SHARE = 200  # Better a few items that can be read than many stubs.


def note(count: int, unit: str = "characters") -> str:
    return f"…[{count} more {unit} cut]"


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def fit_text(text: str, limit: int) -> str:
    if size(text) <= limit:
        return text
    text, cut_before = _without_note(text)
    kept = text.encode()[: max(0, limit - size(note(len(text) + cut_before)))].decode(errors="ignore")
    return kept + note(len(text) - len(kept) + cut_before)


def fit_json(value: Any, limit: int) -> str:
    """`value` as JSON. Small members stay whole, and large ones share the room that is left."""
    if size(text := dumps(value)) <= limit:
        return text
    text = dumps(_shrink(value, limit))
    fallbacks = text, dumps(note(len(text))), "[]" if isinstance(value, list) else "{}"
    return next((each for each in fallbacks if size(each) <= limit), "0")


def _without_note(text: str) -> tuple[str, int]:
    earlier = re.search(_NOTE, text[-_ROOM_FOR_NOTE:])
    return (text[: -len(earlier[0])], int(earlier[1])) if earlier else (text, 0)


def _shrink(value: Any, limit: int) -> Any:
    if isinstance(value, str):
        return _shrink_string(value, limit)
    if not isinstance(value, (dict, list)):
        return value
    members = list(value.items() if isinstance(value, dict) else enumerate(value))
    room, kept, cut = limit - _ROOM_FOR_NOTE, [], 0
    least = min(_USEFUL_SHARE, max(_ROOM_FOR_NOTE, room // 16))
    for key, member in members:
        needs = size(dumps(member))
        frame = size(dumps(key)) + 2 if isinstance(value, dict) else 1
        earlier = _without_note(member) if isinstance(member, str) else ("", 0)
        if member is members[-1][1] and earlier[1] and not earlier[0] and "items" in member:
            cut += earlier[1]
        elif frame + min(needs, least) > room or (cut and isinstance(value, list)):
            cut += 1
        else:
            room -= frame + min(needs, least)
            kept.append((key, member, needs))
    share = least + _fair_share([max(0, needs - least) for _, _, needs in kept], room)
    result = {key: member if needs <= share else _shrink(member, share) for key, member, needs in kept}
    if cut:
        result["…"] = note(cut, "items")
    return result if isinstance(value, dict) else list(result.values())


def _fair_share(wants: list[int], room: int) -> int:
    """The most that each may have so that all together fit in `room`."""
    for served, want in enumerate(sorted(wants)):
        if want * (len(wants) - served) > room:
            return room // (len(wants) - served)
        room -= want
    return max(wants, default=0)


def _shrink_string(text: str, limit: int) -> str:
    allowed = limit - 2
    while size(encoded := dumps(cut := fit_text(text, allowed))) > limit and allowed > 0:
        allowed = min(allowed - 1, size(cut) * limit // size(encoded))  # Escapes made it longer.
    return cut
