"""Turns any value into plain data without local paths, secrets or blobs, in bounded time."""

from __future__ import annotations

from collections.abc import Mapping

from .._faults import warn_once
from .._media import describe
from .blobs import replace_blobs
from .bounds import note
from .colours import has_colours, scrub_under_colours
from .cuts import without_halves
from .paths import Paths
from .personal import Personal
from .secrets import REDACTED, Secrets, hides, is_api_id, is_inside_key, is_secret_like
from .secrets.budget import UNLIMITED, Budget, Cost, OverBudgetError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .policy import Policy

TOO_SLOW = "[dropped: too slow to scrub]"
_WORK_FOR_A_VALUE = 50_000  # In the units of `Cost`, at the default bound. A larger bound gets more in proportion.
_RESERVE = 16_000  # Work for the first lines of the texts that are left when that is spent.
_FIRST_LINES = 256  # In characters.
_READ_FOR_ONE_UNIT = 10  # How many characters of any text are read for one unit of work.
_DEFAULT_BOUND = 16_384
_MARGIN = 1024  # How far past the bound a text is read, so that a secret which the bound cuts is still seen whole.
_DEPTH = 24  # What is nested deeper is cut.
_SHORT = 128  # A text up to this length is a name, an id or a setting. It is never cut.
_MOST_SHORT, _MOST_LONG = 512, 64  # How many scrubbed texts are remembered.
_MOST_BITS = 256  # A larger integer is only described.
_MOST_ORDINARY_KEYS = 256
_SHORTEST_KEY = 16
_CARD_BITS = 40  # No shorter number is a card.
_MEMBER_SIZE = 16  # What each member of a list or a mapping takes of the room, besides its text.
_ALWAYS_KEPT = 32  # So many members are kept even where there is no room, since small fields say the most.
_CONTAINERS = (dict, list, tuple, set, frozenset, Mapping)
_BLOB_KEYS = frozenset({"data", "base64", "blob"})
_BLOB_TYPES = ("base64", "image", "audio")
_NAME_KEYS = ("name", "key", "parameterkey", "parametername", "optionname")
_VALUE_KEYS = ("value", "parametervalue")
_VAGUE_KEYS = frozenset(["number", "num", "no", "value", "code", "home", "work", "primary"])
_MEDIA_KEYS = ("media_type", "mimeType", "mime_type")


class Seen:
    """What has been scrubbed lately. Several spans carry the same tool output, and all of them the same keys."""

    def __init__(self) -> None:
        self.short: dict[str, str] = {}
        self.long: dict[str, str] = {}
        self.ordinary_keys: set[str] = set()  # These need no scrub, and say nothing about their values.

    def forget(self) -> None:
        self.short.clear()
        self.long.clear()
        self.ordinary_keys.clear()


class _Walk:
    """How far the copy of one value has got: the containers that it is inside, and the room and work that are left."""

    __slots__ = ("budget", "parents", "reserve", "room")

    def __init__(self, *, room: int, work: float) -> None:
        self.parents: list[int] = []
        self.room = room
        self.budget = Budget(work)
        self.reserve: float = _RESERVE

    def count_members(self, count: int) -> None:
        self.room -= _MEMBER_SIZE * count
        self.budget.left -= Cost.MEMBER * count

    def is_used_up(self) -> bool:
        return self.room <= 0 or self.budget.left <= 0


class Scrubber:
    """Knows one agent's folders and secrets, and removes them from values."""

    def __init__(self, policy: Policy, *, is_awaited: bool = True) -> None:
        """`is_awaited` says that an agent waits for the scrub, which must then give up on a value that takes long."""
        self.seen = Seen()
        self.paths = Paths(self.seen.forget)
        self.secrets = Secrets(self.seen.forget)
        self.secrets.add(policy.pseudonym_key or "")
        self.personal = Personal(policy)
        self._patterns = policy.redact
        self._limit = policy.max_bytes
        self._work = UNLIMITED
        if is_awaited:
            self._work = _WORK_FOR_A_VALUE * max(1, policy.max_bytes / _DEFAULT_BOUND)

    def scrub(self, text: str, name: str = "", budget: Budget | None = None) -> str:
        """All of `text`, however long, without secrets, paths and personal data.

        `name` is the key that it stands under. With no `budget`, the scrub takes the time that it needs.
        """
        if has_colours(text):
            return scrub_under_colours(text, lambda shown: self._scrub_shown(shown, name, budget))
        return self._scrub_shown(text, name, budget)

    def _scrub_shown(self, text: str, name: str, budget: Budget | None) -> str:
        """Each step of the scrub in its turn, for a text with no colour codes."""
        if " truncated" in text and (labels := self.paths.spellings() | self.secrets.spellings()):
            text = without_halves(text, labels, budget or Budget())
        for pattern in self._patterns:
            text = pattern.sub(REDACTED, text)
        text = self.secrets.scrub(text, budget)
        if is_api_id(text):
            return text  # One long word of letters and digits is no path, no card and no login name.
        text = self.paths.scrub(text)
        text = self.personal.scrub(text, name, budget)  # Before a login name is cut out of an email address.
        text = self.paths.logins.scrub(text)
        if text.isascii():
            return text
        return text.encode(errors="replace").decode()  # Half a surrogate pair cannot be exported.

    def plain(self, value: object, name: str = "") -> Any:
        """A scrubbed copy of `value` that JSON can hold, at most a few times the policy's bound in size."""
        is_short_text = type(value) is str and len(value) <= _SHORT
        if is_short_text and not name and (clean := self.seen.short.get(str(value))):
            return clean
        return self._copy(value, _Walk(room=4 * self._limit + 4096, work=self._work), name)

    def _string(self, text: str, walk: _Walk, name: str = "") -> str:
        """One text of a value: whole if the budget allows, else its first lines, else a note that it was dropped."""
        try:
            if len(text) > _SHORT:
                walk.budget.spend(min(len(text), self._limit) // _READ_FOR_ONE_UNIT)
            return self._within(self._limit, text, walk.budget, name)
        except OverBudgetError:
            return self._from_reserve(text, walk, name)

    def _from_reserve(self, text: str, walk: _Walk, name: str) -> str:
        reserve = Budget(walk.reserve)
        try:
            reserve.spend(Cost.SEARCH + min(len(text), _FIRST_LINES + _MARGIN) // _READ_FOR_ONE_UNIT)
            return self._within(_FIRST_LINES, text, reserve, name)
        except OverBudgetError:
            warn_once(f"A text took too long to scrub, so its span has {TOO_SLOW} in its place.")
            return TOO_SLOW
        finally:
            walk.reserve = reserve.left

    def _within(self, limit: int, text: str, budget: Budget, name: str) -> str:
        """`name` is given for a short text whose key matters, and whose result can therefore not be reused."""
        if name:
            return self.scrub(text, name, budget)
        if len(text) > limit:
            return self._head(text, limit, budget)
        return self._remembered(text, budget)

    def _remembered(self, text: str, budget: Budget) -> str:
        """A whole text, which is scrubbed only once however many spans carry it."""
        is_short = len(text) <= _SHORT
        if is_short:
            cache, most = self.seen.short, _MOST_SHORT
        else:
            cache, most = self.seen.long, _MOST_LONG
        if (clean := cache.get(text)) is not None:
            return clean
        if len(cache) >= most:  # The older half goes. A call's output is needed again for the next chat.
            for old in list(cache)[: most // 2]:
                cache.pop(old, None)
        clean = self.scrub(text, "", budget)
        if not is_short:
            clean, _ = replace_blobs(clean)
        cache[text] = clean
        return clean

    def _head(self, text: str, limit: int, budget: Budget) -> str:
        """The start of a text that is longer than `limit`."""
        margin = _MARGIN + max(self.paths.longest, self.secrets.longest)
        head = text[: limit + margin]
        unread = len(text) - len(head)
        clean, unread = replace_blobs(self.scrub(head, "", budget), unread, text)
        if not unread:
            return clean
        # Half a secret at the cut matches nothing, and scrubbing may have pulled it forward. So the margin goes.
        kept = clean[:-margin]
        return kept + note(unread + len(clean) - len(kept))

    def _copy(self, value: Any, walk: _Walk, name: str) -> Any:
        """A scrubbed copy of any part of a value. `name` is the key that it stands under."""
        if isinstance(value, str):
            return self._member_string(value, walk, name)
        if value is None or isinstance(value, (int, float)) or not isinstance(value, _CONTAINERS):
            return self._member_scalar(value, name)
        if id(value) in walk.parents:
            return "[cycle]"
        depth = len(walk.parents)
        if depth >= _DEPTH or (depth > 1 and walk.is_used_up()):
            return note(len(value), "items")
        walk.parents.append(id(value))
        copy: dict[str, Any] | list[Any]
        if isinstance(value, (dict, Mapping)):
            copy = self._entries(value, walk, name)
        else:
            copy = self._items(value, walk, name)
        self.personal.hide_codes(value, copy)
        walk.parents.pop()
        return copy

    def _member_string(self, text: str, walk: _Walk, name: str) -> str:
        if walk.room <= 0 and len(text) > _SHORT:
            return note(len(text))
        walk.room -= min(len(text), self._limit)
        if type(text) is not str:  # A subclass could do anything in its methods.
            text = str.__str__(text[:])
        depends_on_name = len(text) <= _SHORT and (text.isdigit() or self.personal.may_be_label(name))
        if depends_on_name:
            return self._string(text, walk, name)
        return self._string(text, walk)

    def _member_scalar(self, value: object, name: str) -> object:
        scalar = _scalar(value)
        if isinstance(scalar, bool) or not isinstance(scalar, (int, float)):
            return scalar
        if any(pattern.search(str(scalar)) for pattern in self._patterns):
            return REDACTED
        return self.personal.number(scalar, name)

    def _items(self, value: Any, walk: _Walk, name: str) -> list[Any]:
        copy: list[Any] = []
        inside_key = False
        for item in value:
            if isinstance(item, str):  # A file may come as a list of its lines.
                was_inside_key = inside_key
                inside_key = is_inside_key(item, was_inside_key)
                if was_inside_key:
                    item = REDACTED
            walk.count_members(1)
            if len(copy) >= _ALWAYS_KEPT and walk.is_used_up():
                return [*copy, note(len(value) - len(copy), "items")]
            copy.append(self._copy(item, walk, name))
        return copy

    def _entries(self, value: Any, walk: _Walk, name: str) -> dict[str, Any]:
        """A scrubbed copy of a mapping."""
        ordinary = self.seen.ordinary_keys
        if len(value) <= _ALWAYS_KEPT and ordinary.issuperset(value) and not self.personal.may_be_label(name):
            return self._ordinary_entries(value, walk)
        copy: dict[str, Any] = {}
        for index, (key, item) in enumerate(value.items()):
            walk.count_members(1)
            if index >= _ALWAYS_KEPT and walk.is_used_up():
                return {**copy, "…": note(len(value) - index, "items")}
            if key not in ordinary:
                key, item = self._entry(value, key, item, walk)
                if key in copy:  # Two that were masked alike, as in an object with a member for each email address.
                    key = f"{key} ({index + 1})"
                walk.room -= len(key)
            copy[key] = self._copy(item, walk, _name_of_member(value, key, name))
        return copy

    def _ordinary_entries(self, value: Any, walk: _Walk) -> dict[str, Any]:
        """The quick way for a small mapping whose keys are all ordinary, as those of most hooks' inputs are."""
        walk.count_members(len(value))
        copy = dict(value)
        for key, item in copy.items():
            kind = type(item)
            if kind is str and len(item) <= _SHORT and not item.isdigit():
                copy[key] = self.seen.short.get(item) or self._string(item, walk)
                continue
            is_harmless_number = kind is int and not self._patterns and item.bit_length() < _CARD_BITS
            if not (kind is bool or is_harmless_number):
                copy[key] = self._copy(item, walk, key)
        return copy

    def _entry(self, mapping: Mapping[Any, object], key: object, item: object, walk: _Walk) -> tuple[str, object]:
        """The scrubbed key, and the item or what must replace it because of that key."""
        if not isinstance(key, str):
            return self._string(str(_scalar(key)), walk), item
        clean = self._string(key, walk)
        if key in _BLOB_KEYS:
            return clean, _without_blob(mapping, key, item)

        walk.budget.left -= Cost.JUDGEMENT
        if is_secret_like(key):
            if _is_hidden_by(key, item, walk):
                item = REDACTED
        elif key.lower() in _VALUE_KEYS:
            if any(_is_hidden_by(name, item, walk) for name in _names_in(mapping)):
                item = REDACTED
        elif clean == key:
            self._note_if_ordinary(key)
        return clean, item

    def _note_if_ordinary(self, key: str) -> None:
        ordinary = self.seen.ordinary_keys
        if len(key) <= 32 and len(ordinary) < _MOST_ORDINARY_KEYS and not self.personal.may_be_label(key):
            ordinary.add(key)


def _is_hidden_by(name: str, item: object, walk: _Walk) -> bool:
    """Whether `name` makes `item` a secret. Judging that is work, unless the item is too short to look like a key."""
    if isinstance(item, str) and len(item) >= _SHORTEST_KEY and is_secret_like(name):
        walk.budget.left -= 2 * Cost.SEARCH
    return hides(name, item)


def _without_blob(mapping: Mapping[Any, object], key: str, item: object) -> object:
    """The type and size of `item` if its mapping says that it is base64, as an image's does. Otherwise `item`."""
    media_type = next((mapping[name] for name in _MEDIA_KEYS if name in mapping), None)
    is_blob = key == "base64" or mapping.get("type") in _BLOB_TYPES or (key == "blob" and media_type)
    if is_blob and isinstance(item, str):
        return describe(item, media_type)
    return item


def _names_in(mapping: Mapping[Any, object]) -> list[str]:
    """What a mapping such as `{"name": "DB_PASSWORD", "value": ...}` calls its value."""
    return [name for field, name in mapping.items() if str(field).lower() in _NAME_KEYS and isinstance(name, str)]


def _name_of_member(mapping: Mapping[Any, object], key: str, parent: str) -> str:
    """In `{"phone": {"number": ...}}` and `{"name": "phone", "value": ...}`, the key alone says too little."""
    if key not in _VAGUE_KEYS:
        return key
    if key == "value" and isinstance(name := mapping.get("name", mapping.get("key")), str):
        return name[:_SHORT]
    return f"{parent} {key}"


def _scalar(value: object) -> object:
    """What JSON can hold of a value that is neither a text nor a container."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        if value.bit_length() >= _MOST_BITS:
            return f"[integer, {value.bit_length()} bits]"
        return int(value)
    if isinstance(value, float):
        if abs(value) < float("inf"):
            return float(value)
        return str(float(value))  # JSON has no infinity and no NaN.
    if isinstance(value, (bytes, bytearray, memoryview)):
        return f"[binary, {len(value)} bytes]"
    return f"[{type(value).__name__}]"  # Its repr could raise, take forever, or show anything.
