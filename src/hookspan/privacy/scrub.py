"""Turns any value into plain data without local paths, secrets or blobs, in bounded time."""

from __future__ import annotations

from collections.abc import Mapping

from .._media import describe
from .blobs import replace_blobs
from .bounds import note
from .paths import Paths
from .personal import Personal
from .secrets import REDACTED, Secrets, hides, is_inside_key, is_secret_like

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .policy import Policy

_MARGIN = 1024
_DEPTH = 24
_SHORT = 128
_MOST_BITS = 256
_CARD_BITS = 40  # No shorter number is a card.
_MEMBER_COST, _ALWAYS_KEPT = 16, 32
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
        self.ordinary_keys: set[str] = set()

    def forget(self) -> None:
        self.short.clear()
        self.long.clear()
        self.ordinary_keys.clear()


class Scrubber:
    def __init__(self, policy: Policy) -> None:
        self.seen = Seen()
        self.paths = Paths(self.seen.forget)
        self.secrets = Secrets(self.seen.forget)
        self.secrets.add(policy.pseudonym_key or "")
        self.personal = Personal(policy)
        self._patterns = policy.redact
        self._limit = policy.max_bytes

    def scrub(self, text: str, name: str = "") -> str:
        """All of `text`, however long, without secrets, paths and personal data. `name` is the key it stands under."""
        for pattern in self._patterns:
            text = pattern.sub(REDACTED, text)
        text = self.paths.scrub(self.secrets.scrub(text))
        text = self.personal.scrub(text, name)  # Before a login name is cut out of an email address.
        text = self.paths.logins.scrub(text)
        return text if text.isascii() else text.encode(errors="replace").decode()  # Lone surrogates.

    def plain(self, value: object, name: str = "") -> Any:
        """A scrubbed copy of `value` that JSON can hold, at most a few times the policy's bound in size."""
        if type(value) is str and not name:
            return (len(value) <= _SHORT and self.seen.short.get(value)) or self._string(value)
        return self._copy(value, [], [4 * self._limit + 4096], name)

    def _string(self, text: str) -> str:
        if len(text) > self._limit:
            return self._head(text)
        cache, room = (self.seen.short, 512) if len(text) <= _SHORT else (self.seen.long, 64)
        clean = cache.get(text)
        if clean is None:
            if len(cache) >= room:  # The older half goes. A call's output is needed again for the next chat.
                for old in list(cache)[: room // 2]:
                    cache.pop(old, None)
            clean = self.scrub(text)
            clean = cache[text] = clean if len(text) <= _SHORT else replace_blobs(clean)[0]
        return clean

    def _head(self, text: str) -> str:
        margin = _MARGIN + max(self.paths.longest, self.secrets.longest)
        head = text[: self._limit + margin]
        unread = len(text) - len(head)
        clean, unread = replace_blobs(self.scrub(head), unread, text)
        if not unread:
            return clean
        # Half a secret at the cut matches nothing, and scrubbing may have pulled it forward. So the margin goes.
        kept = clean[:-margin]
        return kept + note(unread + len(clean) - len(kept))

    def _copy(self, value: Any, parents: list[int], budget: list[int], name: str) -> Any:
        is_dict = type(value) is dict
        if isinstance(value, str):
            if budget[0] <= 0 and len(value) > _SHORT:
                return note(len(value))
            budget[0] -= min(len(value), self._limit)
            text = value if type(value) is str else str.__str__(value[:])
            if len(text) <= _SHORT and (text.isdigit() or self.personal.is_telling(name)):
                return self.scrub(text, name)
            return self._string(text)
        if not is_dict and (value is None or isinstance(value, (int, float)) or not isinstance(value, _CONTAINERS)):
            scalar = _scalar(value)
            if isinstance(scalar, bool) or not isinstance(scalar, (int, float)):
                return scalar
            if any(pattern.search(str(scalar)) for pattern in self._patterns):
                return REDACTED
            return self.personal.number(scalar, name)
        if id(value) in parents:
            return "[cycle]"
        if len(parents) >= _DEPTH or (budget[0] <= 0 and len(parents) > 1):
            return note(len(value), "items")
        parents.append(id(value))
        is_mapping = is_dict or isinstance(value, Mapping)
        copy = self._entries(value, parents, budget, name) if is_mapping else self._items(value, parents, budget, name)
        self.personal.hide_codes(value, copy)
        parents.pop()
        return copy

    def _items(self, value: Any, parents: list[int], budget: list[int], name: str) -> list[Any]:
        copy: list[Any] = []
        inside_key = False
        for item in value:
            if isinstance(item, str):
                item, inside_key = REDACTED if inside_key else item, is_inside_key(item, inside_key)
            budget[0] -= _MEMBER_COST
            if budget[0] <= 0 and len(copy) >= _ALWAYS_KEPT:
                return [*copy, note(len(value) - len(copy), "items")]
            copy.append(self._copy(item, parents, budget, name))
        return copy

    def _entries(self, value: Any, parents: list[int], budget: list[int], name: str) -> dict[str, Any]:
        ordinary, short = self.seen.ordinary_keys, self.seen.short
        is_usual = len(value) <= _ALWAYS_KEPT and ordinary.issuperset(value) and not self.personal.is_telling(name)
        if is_usual:  # Then there is less to check.
            budget[0] -= _MEMBER_COST * len(value)
            copy = dict(value)
            for key, item in copy.items():
                kind = type(item)
                if kind is str and len(item) <= _SHORT and not item.isdigit():
                    copy[key] = short.get(item) or self._string(item)
                elif kind is not bool and (kind is not int or self._patterns or item.bit_length() >= _CARD_BITS):
                    copy[key] = self._copy(item, parents, budget, key)
            return copy
        copy = {}
        for index, (key, item) in enumerate(value.items()):
            budget[0] -= _MEMBER_COST
            if budget[0] <= 0 and index >= _ALWAYS_KEPT:
                return {**copy, "…": note(len(value) - index, "items")}
            if key not in ordinary:
                key, item = self._entry(value, key, item)
                if key in copy:  # Two that were masked alike, as in an object with a member for each email address.
                    key = f"{key} ({index + 1})"
                budget[0] -= len(key)
            copy[key] = self._copy(item, parents, budget, _name_of_member(value, key, name))
        return copy

    def _entry(self, mapping: Mapping[Any, object], key: object, item: object) -> tuple[str, object]:
        if not isinstance(key, str):
            return self._string(str(_scalar(key))), item
        clean = self._string(key)
        if key in _BLOB_KEYS:
            media_type = next((mapping[name] for name in _MEDIA_KEYS if name in mapping), None)
            is_blob = key == "base64" or mapping.get("type") in _BLOB_TYPES or (key == "blob" and media_type)
            return clean, describe(item, media_type) if is_blob and isinstance(item, str) else item
        if is_secret_like(key):
            return clean, REDACTED if hides(key, item) else item
        if key.lower() in _VALUE_KEYS:  # As in {"name": "DB_PASSWORD", "value": ...}
            names = [name for field, name in mapping.items() if str(field).lower() in _NAME_KEYS]
            return clean, REDACTED if any(isinstance(name, str) and hides(name, item) for name in names) else item
        is_ordinary = clean == key and len(key) <= 32 and not self.personal.is_telling(key)
        if is_ordinary and len(self.seen.ordinary_keys) < 256:
            self.seen.ordinary_keys.add(key)
        return clean, item


def _name_of_member(mapping: Mapping[Any, object], key: str, parent: str) -> str:
    """In `{"phone": {"number": ...}}` and `{"name": "phone", "value": ...}`, the key alone says too little."""
    if key not in _VAGUE_KEYS:
        return key
    if key == "value" and isinstance(name := mapping.get("name", mapping.get("key")), str):
        return name[:_SHORT]
    return f"{parent} {key}"


def _scalar(value: object) -> object:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() < _MOST_BITS else f"[integer, {value.bit_length()} bits]"
    if isinstance(value, float):
        return float(value) if abs(value) < float("inf") else str(float(value))
    if isinstance(value, (bytes, bytearray, memoryview)):
        return f"[binary, {len(value)} bytes]"
    return f"[{type(value).__name__}]"  # Its repr could raise, take forever, or show anything.
