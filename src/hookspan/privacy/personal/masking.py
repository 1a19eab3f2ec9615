"""Runs the finders that a policy asks for, and puts a placeholder or a pseudonym where each value stood."""

from __future__ import annotations

import functools

from ... import _names as names
from ..._compiled import finder_of
from ..._faults import warn_once
from ..pseudonyms import pseudonym, user_pseudonym
from ..secrets import REDACTED
from ..secrets.budget import Budget

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence
    from typing import Any

    from ..policy import Policy
    from .reading import Found, Reading

_CARD = "card"
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_SMALLEST_CARD = 10**12
_FEWEST_CARD_DIGITS = 13
_WIDE_DIGITS = tuple("０１２３４")  # noqa: RUF001
_LONGEST_KEY = 64
# Each name of a card's security code has one of these in it, once its spaces and digits are taken out.
_IN_CODE_NAMES = (
    "cvv",
    "cvc",
    "cvn",
    "ccv",
    "cav",
    "securitycode",
    "cardcode",
    "verification",
    "ontheback",
    "digitcode",
    "pr?f",  # A letter that is not ASCII stands as a question mark.
    "sicherheitscode",
    "cryptogramme",
    "codedes?curit",
    "beveiligingscode",
    "digodesegur",
    "disicurezza",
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
        """Masks a text. `key` is the name that it stands under in an object, or as an attribute."""
        key = key[-_LONGEST_KEY:]
        # Cards are looked for in every text, so a few quick looks spare most texts the finders.
        shape = text.encode("ascii", "replace").translate(_DIGITS_AS_ZEROS)
        may_have_card = shape.count(b"0") >= _FEWEST_CARD_DIGITS and _may_have_card(shape)
        may_have_code = b"000" in shape and _may_name_code(key + text)
        has_wide_digits = not text.isascii() and _has_any(text, _WIDE_DIGITS)
        if not (self._kinds or may_have_card or may_have_code or has_wide_digits):
            return text

        from .reading import Reading

        reading = Reading(text)
        finds = self._find(
            reading.text, key, budget or Budget(), cards=may_have_card or has_wide_digits, codes=may_have_code
        )
        return self._replaced(text, reading, finds)

    def number(self, number: float, key: str = "") -> float | str:
        """The number, or the placeholder for it."""
        if number % 1 or (number < _SMALLEST_CARD and not self.may_be_label(key)):
            return number
        digits = str(int(number))
        clean = self.scrub(digits, key)
        if clean == digits:
            return number
        return clean

    def numeric_attribute(self, value: object, name: str) -> object:
        """Masks an attribute that is a number or a list of them."""
        if isinstance(value, (list, tuple)):
            items = tuple(self.numeric_attribute(item, name) for item in value)
            if any(isinstance(item, str) for item in items):
                return tuple(map(str, items))  # An attribute's items must all be of one type.
            return items
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return self.number(value, name)
        return value

    def may_be_label(self, key: str) -> bool:
        """Whether a value under this key may be judged otherwise than on its own."""
        return _may_be_label(key[-_LONGEST_KEY:], bool(self._kinds))

    def hide_codes(self, original: Any, copy: dict[str, Any] | list[Any]) -> None:
        """Masks the security code that stands beside a card, in an object or a row.

        `copy` is `original` with each member scrubbed on its own, which cannot tell a code from any other three digits.
        """
        if isinstance(copy, dict):
            if REDACTED in copy.values():
                self._hide_codes(copy, keys=list(copy), originals=original.values())
        elif REDACTED in copy:
            self._hide_codes(copy, keys=range(len(copy)), originals=original)

    def _hide_codes(self, copy: Any, keys: Sequence[str | int], originals: Iterable[object]) -> None:
        from .cards import codes_among

        members = [(key, _if_short(value)) for key, value in zip(keys, originals, strict=False)]
        were_masked = [copy[key] == REDACTED and value != REDACTED for key, value in members]
        for index, (_, value) in enumerate(members):
            is_card = were_masked[index] and self.scrub(str(value)) == REDACTED  # It may have been another secret.
            if is_card:
                for key in codes_among(members, index):
                    copy[key] = REDACTED

    def user_id(self, given: object) -> object:
        """The value of `user.id` before the scrub: a pseudonym if the policy has a key, and else as it was given."""
        if self._key:
            return user_pseudonym(str(given), self._key)
        if self._kinds and self.scrub(str(given), names.USER_ID) != str(given):
            warn_once(
                "user.id holds personal data, so it is masked, and all such users look alike in traces and bills. "
                "Set pseudonym_key to tell them apart."
            )
        return given

    def _find(self, text: str, key: str, budget: Budget, cards: bool, codes: bool) -> Iterator[tuple[str, Found]]:
        """Each value to mask, with its kind. `cards` and `codes` say whether those are worth looking for."""
        from .cards import find, find_named_codes
        from .value_labels import Labels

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

    def _replaced(self, text: str, reading: Reading, finds: Iterator[tuple[str, Found]]) -> str:
        """`text` with a placeholder for each find. Finds that overlap get one, which is that of the first."""
        pieces = []
        done = 0
        for kind, found in sorted(finds, key=lambda find: (find[1].start, -find[1].end)):
            start, end = reading.in_original(found)
            if start >= done:
                pieces += [text[done:start], self._placeholder(kind, found.value)]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def _placeholder(self, kind: str, value: str) -> str:
        if kind == _CARD:
            return REDACTED  # It is a secret, and gets no pseudonym.
        if self._key:
            return pseudonym(kind, value, self._key)
        return f"<{kind}>"


def _may_have_card(shape: bytes) -> bool:
    """Whether enough digits stand close together. `shape` is a text with each digit as a zero."""
    if b"0" * _FEWEST_CARD_DIGITS in shape.translate(None, b" .+_-\r\n?"):
        return True
    # Escapes and colour codes may stand between a card's groups.
    return shape.count(b"0000") >= 2 and any(sign in shape for sign in b"\x1b\\&%")


def _may_name_code(text: str) -> bool:
    if not text.isascii() and _has_any(text, _IN_ASIAN_CODE_NAMES):
        return True
    letters = text.encode("ascii", "replace").lower().translate(None, b" _-%0123456789")
    return bool(_code_name_finder()(letters.decode()))


@functools.cache
def _code_name_finder() -> Callable[[str], set[str]]:
    return finder_of(_IN_CODE_NAMES)


@functools.lru_cache(maxsize=1024)
def _may_be_label(key: str, is_personal_masked: bool) -> bool:
    if not key.isascii() or _has_any(key.lower(), _CARD_STEMS):  # The first may be a label in another language.
        return True
    return is_personal_masked and _has_any(key.lower(), _KEY_STEMS)


def _has_any(text: str, stems: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, stems))


def _if_short(value: object) -> object:
    """The value if it is short enough to be a card, an expiry or a code, and else None."""
    if isinstance(value, str) and len(value) <= 32:
        return value
    if isinstance(value, (int, float)) and abs(value) < 10**32:
        return value
    return None
