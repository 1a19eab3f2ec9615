"""Bank accounts, as IBANs, and US social security numbers."""

from __future__ import annotations

import functools

from ..secrets.values import compiled, word_set
from .reading import Found
from .value_labels import Labels, digits_of, names_a_thing, stands_alone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_IN_IBAN = r"(?:[ +.-]?[A-Za-z0-9])"
# They follow an IBAN's country. The rest is in groups or in one piece, and has digits early on, unlike a commit's id.
_CHECK_DIGITS = (
    r"[0-9](?<=[A-Za-z]{2}.)(?:(?<![A-Za-z0-9]...)|(?<=IBAN...))[0-9](?=[ +.-]|[A-Za-z0-9]{11,30}(?![A-Za-z0-9]))"
    rf"(?={_IN_IBAN}{{0,10}}(?:[ +.-]?[0-9]){{4}})"
)
_SSN = r"[0-9](?<![A-Za-z0-9].)(?:[0-9]{2}([ .+-])[0-9]{2}\1[0-9]{4}|[0-9]{7,8})(?![A-Za-z0-9]|[.-][0-9])"
_SSN_WORDS = word_set("ssn ssns ss social security tin itin taxpayer")


def find_ibans(text: str, labels: Labels) -> Iterator[Found]:
    """Finds each IBAN that has its country's length and the right check digits."""
    for check_digits in compiled(_CHECK_DIGITS).finditer(text):
        start = check_digits.start() - 2
        length = _iban_length(text[start : start + 2].upper())
        if length is None:
            continue
        rest = compiled(rf"{_IN_IBAN}{{{length - 4}}}(?![A-Za-z0-9])").match(text, check_digits.end())
        if not rest:
            continue
        from stdnum import iban

        compact = compiled("[^A-Z0-9]").sub("", text[start : rest.end()].upper())
        if iban.is_valid(compact, check_country=False):
            yield Found(start, rest.end(), compact)


@functools.cache
def _iban_length(country: str) -> int | None:
    """How long a country's IBANs are, if it has any. The registry has the rest's layout, such as `8!n10!n`."""
    from stdnum import numdb

    layout = numdb.get("iban").info(country)[0][1].get("bban")
    if not layout:
        return None
    return 4 + sum(int(count) for count in compiled("[0-9]+").findall(layout))


def find_ssns(text: str, labels: Labels) -> Iterator[Found]:
    """Finds social security numbers. One has no check digit, so without its dashes or spaces it needs a label."""
    for match in compiled(_SSN).finditer(text):
        label = labels.of(match.start())
        is_labelled = bool(label) and (label[-1] in _SSN_WORDS or label[-2:] == ["tax", "id"])
        is_in_groups = bool(match[1])
        if is_labelled or (is_in_groups and not names_a_thing(label) and _is_ssn_by_layout(text, *match.span())):
            yield Found(*match.span(), digits_of(match[0]).zfill(9))  # Stored as a number, it may have lost a zero.


def _is_ssn_by_layout(text: str, start: int, end: int) -> bool:
    """Whether three groups of digits are no part of something longer, and could have been issued."""
    from stdnum.us import itin, ssn

    if "-" in text[start:end]:
        is_whole = not compiled(r"\w-").fullmatch(text, max(0, start - 2), start)
    else:
        is_whole = stands_alone(text, start, end)
    digits = digits_of(text[start:end])
    return is_whole and (ssn.is_valid(digits) or itin.is_valid(digits))
