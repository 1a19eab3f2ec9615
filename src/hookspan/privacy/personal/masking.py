"""Runs the finders that a policy asks for, and puts a placeholder or a pseudonym where each value stood."""

from __future__ import annotations

import functools

from ... import _names as names
from ..._faults import warn_once
from ..pseudonyms import pseudonym, user_pseudonym
from ..secrets import REDACTED
from ..secrets.budget import Budget

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..policy import Policy
    from .reading import Found

_CARD = "card"
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_SMALLEST_CARD = 10**12
_LONGEST_KEY = 64
_IN_CODE_NAMES = (
    b"cvv",
    b"cvc",
    b"cvn",
    b"ccv",
    b"cav",
    b"securitycode",
    b"cardcode",
    b"verification",
    b"ontheback",
    b"digitcode",
    b"pr?f",  # A letter that is not ASCII stands as a question mark.
    b"sicherheitscode",
    b"cryptogramme",
    b"codedes?curit",
    b"beveiligingscode",
    b"digodesegur",
    b"disicurezza",
)
_IN_ASIAN_CODE_NAMES = ("セキュリティ", "安全码", "보안")
# A key that says what its digits are has one of these in it. The first are those of cards and their codes.
_CARD_STEMS = ("cv", "cc", "cav2", "security", "card", "verification", "pan", "sicher", "segur", "crypto")
_KEY_STEMS = (
    *("ph", "tel", "mob", "cel", "fax", "landline", "whatsapp", "msisdn", "handy", "contact", "ssn"),
    *("social", "tin", "taxpayer", "ip", "addr", "host", "client", "peer", "dns", "server", "remote"),
    *("ver", "release", "build", "firmware", "order", "invoice", "track", "ref", "sku", "part", "serial"),
    *("nummer", "movil", "portable", "pedido", "commande", "ordine", "tax"),
)


class Personal:
    """Masks cards, and the kinds of personal data that `policy` names."""

    def __init__(self, policy: Policy) -> None:
        self._kinds = policy.personal
        self._key = policy.pseudonym_key

    def scrub(self, text: str, key: str = "", budget: Budget | None = None) -> str:
        """`key` is the name that the text stands under in an object, or as an attribute."""
        key = key[-_LONGEST_KEY:]
        shape = text.encode("ascii", "replace").translate(_DIGITS_AS_ZEROS)
        may_have_card = shape.count(b"0") >= 13 and _may_have_card(shape)
        may_have_code = b"000" in shape and _may_name_code(key + text)
        has_wide_digits = not text.isascii() and _has_any(text, tuple("０１２３４"))  # noqa: RUF001
        if not (self._kinds or may_have_card or may_have_code or has_wide_digits):
            return text

        from .reading import Reading

        reading = Reading(text)
        every = self._find(
            reading.text, key, budget or Budget(), cards=may_have_card or has_wide_digits, codes=may_have_code
        )
        pieces = []
        done = 0
        for kind, found in sorted(every, key=lambda each: (each[1].start, -each[1].end)):
            start, end = reading.in_original(found)
            if start >= done:
                pieces += [text[done:start], self._placeholder(kind, found.value)]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def number(self, number: float, key: str = "") -> float | str:
        """The number, or the placeholder for it."""
        if number % 1 or (number < _SMALLEST_CARD and not self.is_telling(key)):
            return number
        digits = str(int(number))
        clean = self.scrub(digits, key)
        return number if clean == digits else clean

    def numeric_attribute(self, value: object, name: str) -> object:
        """A number or a list of them. A list's items must be of one type, so one placeholder makes them all text."""
        if isinstance(value, (list, tuple)):
            items = tuple(self.numeric_attribute(item, name) for item in value)
            return tuple(map(str, items)) if any(isinstance(item, str) for item in items) else items
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return self.number(value, name)
        return value

    def is_telling(self, key: str) -> bool:
        """Whether a value under this key may be judged otherwise than on its own."""
        return _is_telling(key[-_LONGEST_KEY:], bool(self._kinds))

    def hide_codes(self, original: Any, copy: dict[str, Any] | list[Any]) -> None:
        """Masks in `copy` the security code that stands beside a card, in an object or a row."""
        is_object = isinstance(copy, dict)
        cleaned = list(copy.values()) if isinstance(copy, dict) else copy
        if REDACTED not in cleaned:
            return
        from .cards import codes_among

        keys = list(copy) if is_object else range(len(copy))
        members = list(zip(keys, original.values() if is_object else original, strict=False))
        members = [(key, value if _is_short(value) else None) for key, value in members]
        for index, (_, value) in enumerate(members):
            if cleaned[index] == REDACTED != value and self.scrub(str(value)) == REDACTED:
                for key in codes_among(members, index):
                    copy[key] = REDACTED  # type: ignore[index]

    def user_id(self, given: object) -> object:
        """What `user.id` is to be, before the scrub."""
        if self._key:
            return user_pseudonym(str(given), self._key)
        if self._kinds and self.scrub(str(given), names.USER_ID) != str(given):
            warn_once(
                "user.id holds personal data, so it is masked, and all such users look alike in traces and bills. "
                "Set pseudonym_key to tell them apart."
            )
        return given

    def _find(self, text: str, key: str, budget: Budget, cards: bool, codes: bool) -> Iterator[tuple[str, Found]]:
        from .cards import find, find_named_codes
        from .labels import Labels

        labels = Labels(text, key, budget)
        if cards:
            yield from ((_CARD, found) for found in find(text, labels))
        if codes:
            yield from ((_CARD, found) for found in find_named_codes(text, key, labels))
        if not self._kinds:
            return

        from . import accounts, addresses, phones

        finders = {
            "email": addresses.find_emails,
            "ip": addresses.find_ips,
            "iban": accounts.find_ibans,
            "ssn": accounts.find_ssns,
            "phone": phones.find,  # Last, since of two that find the same stretch the first names it.
        }
        for kind, finder in finders.items():
            if kind in self._kinds:
                yield from ((kind, found) for found in finder(text, labels))

    def _placeholder(self, kind: str, value: str) -> str:
        if kind == _CARD:
            return REDACTED  # It is a secret, and gets no pseudonym.
        if self._key:
            return pseudonym(kind, value, self._key)
        return f"<{kind}>"


def _may_have_card(shape: bytes) -> bool:
    """`shape` is a text with each digit as a zero. Escapes and colour codes may stand between a card's groups."""
    if b"0" * 13 in shape.translate(None, b" .+_-\r\n?"):
        return True
    return shape.count(b"0000") >= 2 and any(sign in shape for sign in b"\x1b\\&%")


def _may_name_code(text: str) -> bool:
    if not text.isascii() and _has_any(text, _IN_ASIAN_CODE_NAMES):
        return True
    letters = text.encode("ascii", "replace").lower().translate(None, b" _-%0123456789")
    return any(map(letters.__contains__, _IN_CODE_NAMES))


@functools.lru_cache(maxsize=1024)
def _is_telling(key: str, is_personal_masked: bool) -> bool:
    if not key.isascii() or _has_any(key.lower(), _CARD_STEMS):  # The first may be a label in another language.
        return True
    return is_personal_masked and _has_any(key.lower(), _KEY_STEMS)


def _has_any(text: str, stems: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, stems))


def _is_short(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= 32
    return isinstance(value, (int, float)) and abs(value) < 10**32
