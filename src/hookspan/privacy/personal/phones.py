"""Telephone numbers: with a country's code, in a well-known national layout, or under a label that says so."""

from __future__ import annotations

from ..secrets.budget import Cost
from ..secrets.values import compiled, word_set
from .reading import Found
from .value_labels import Labels, digits_of, names_a_thing, stands_alone

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re
    from collections.abc import Iterator

_END = r"(?![A-Za-z0-9]|[.:][0-9])"
_EXTENSION = r"(?=x[0-9]{1,5}\b)"
_START = r"[0-9+(](?<![A-Za-z0-9+].)(?=(?:[ ()./+-]{0,3}[0-9]){6})"
_GROUPS = r"[0-9]{1,15}(?:(?:\)? ?\(|\)[ .+-]?| [/-] |[ ./+-])[0-9]{1,12}){0,7}"
_INTERNATIONAL = rf"(?:\(?\+ ?|00)(?=[1-9])({_GROUPS})"
_NORTH_AMERICAN = (
    r"(?:1[ .-]?)?(?:\([2-9][0-9]{2}\)[ +-]?[0-9]{3}[ .-]?"
    r"|[2-9][0-9]{2}(?:[ -][0-9]{3}-|\.[0-9]{3}\.))[0-9]{4}"
)
# Rows of other numbers can look like these, so they must stand alone.
_SPACED = "|".join(
    (
        r"[2-9][0-9]{2} [0-9]{3} [0-9]{4}",  # North America
        r"\(0[1-9][0-9]{0,3}\) ?[0-9]{3,4}[ -]?[0-9]{3,4}",  # An area code in brackets
        r"0[1-9][0-9][ -][0-9]{3,4}[ -][0-9]{4}|0[1-9][0-9]{2} [0-9]{3} [0-9]{3,4}",  # Britain, Japan, Australia
        r"0[1-9][0-9]{3} [0-9]{3} ?[0-9]{3}",  # Britain
        r"0[1-9][0-9]{1,2}[ /][0-9]{7,8}",  # Germany
        r"0[1-9](?:[ .][0-9]{2}){4}",  # France
        r"\([1-9]{2}\) ?9?[0-9]{4}-[0-9]{4}",  # Brazil
        r"8 ?\([3489][0-9]{2}\) ?[0-9]{3}-[0-9]{2}-[0-9]{2}",  # Russia
    )
)
_DATE_OR_DECIMAL = r"(?:19|20)[0-9]{2}[./-][01]?[0-9][./-]|[0-3]?[0-9][./-][0-3]?[0-9][./-](?:19|20)|[0-9]+\.[0-9]+\Z"
_NOUNS = word_set("""
    phone phones phonenumber telephone tel ph mobile mob cell cellphone landline fax whatsapp wa msisdn
""")
_VERBS = word_set("call called dial ring text sms reach reached contact")
_LABELS = _NOUNS | _VERBS | {"my number"}


def find(text: str, labels: Labels) -> Iterator[Found]:
    """Finds phone numbers. At each place where one could start, the three ways of knowing one are tried in turn."""
    if not compiled(_START).search(text):
        return
    beginning = _START
    if not labels.may_have(_LABELS):
        beginning = rf"(?=[0+(]|{_NORTH_AMERICAN}|{_SPACED}){_START}"
    done = 0
    for match in compiled(beginning).finditer(text):
        start = match.start()
        if start < done:
            continue
        labels.budget.spend(Cost.GLANCE)
        phone = _international(text, start, labels) or _national(text, start, labels) or _labelled(text, start, labels)
        if phone:
            done = phone.end
            yield phone


def _international(text: str, start: int, labels: Labels) -> Found | None:
    """The number at `start`, if it begins with `+` or `00` and a country's code."""
    match = compiled(rf"{_INTERNATIONAL}(?:{_END}|{_EXTENSION})").match(text, start)
    if not match:
        return None
    has_plus = "+" in text[start : match.start(1)]
    is_unbroken = match[1].isdigit()
    if not has_plus and (is_unbroken or not stands_alone(text, start, match.end())):
        return None
    if compiled(_DATE_OR_DECIMAL).match(match[1]) or names_a_thing(labels.of(start)):
        return None

    labels.budget.spend(Cost.SEARCH)
    # A mistyped or made-up number counts too, unless it has no plus or could as well be a line that a diff adds.
    must_exist = not has_plus or (is_unbroken and text[start - 1 : start] == "\n")
    return _longest_number(match, must_exist=must_exist)


def _longest_number(match: re.Match[str], *, must_exist: bool) -> Found | None:
    """Other numbers may follow a phone number, so it ends at the last group where its country's plan lets it."""
    import phonenumbers

    text = match.string
    for group in reversed(list(compiled("[0-9]+").finditer(text, *match.span(1)))):
        digits = digits_of(text[match.start(1) : group.end()])
        if not 8 <= len(digits) <= 15:
            continue
        try:
            number = phonenumbers.parse(f"+{digits}")
        except phonenumbers.NumberParseException:
            continue
        has_length = phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
        if has_length and (not must_exist or phonenumbers.is_valid_number(number)):
            return Found(match.start(), group.end(), str(number.national_number))
    return None


def _national(text: str, start: int, labels: Labels) -> Found | None:
    """The number at `start`, if it is laid out as some country writes its own."""
    match = compiled(rf"(?:{_NORTH_AMERICAN})(?:{_END}(?!-\w)|{_EXTENSION})").match(text, start)
    if match:
        if compiled(r"\w-|[0-9]\.").fullmatch(text, max(0, start - 2), start):
            return None
    else:
        match = compiled(rf"(?:{_SPACED}){_END}").match(text, start)
        if not match or not stands_alone(text, start, match.end()):
            return None
    if names_a_thing(labels.of(start)):
        return None
    return Found(start, match.end(), _without_prefix(match[0]))


def _labelled(text: str, start: int, labels: Labels) -> Found | None:
    """The number at `start` in any layout, if its label is a word such as `phone` or `call`."""
    match = compiled(rf"\(?\+?{_GROUPS}(?:{_END}|{_EXTENSION})").match(text, start)
    if not match or compiled(_DATE_OR_DECIMAL).match(match[0].lstrip("(")):
        return None
    label = labels.of(start)
    if labels.before(start).lower().endswith(("my number is ", "my number: ")):
        label = ["phone"]
    if not label or not (label[-1] in _NOUNS or label[-1] in _VERBS):
        return None
    digits = digits_of(match[0])
    if label[-1] in _VERBS and match[0].isdigit():  # A call also has an id, and a time.
        is_likely = compiled(r"1?[2-9][0-9]{9}|0[0-9]{9,10}").fullmatch(digits) is not None
    else:
        is_likely = 7 <= len(digits) <= 15
    if not is_likely:
        return None
    return Found(start, match.end(), _without_prefix(match[0]))


def _without_prefix(number: str) -> str:
    """The digits that are the same from at home and from abroad, so that both spellings get one pseudonym."""
    digits = digits_of(number)
    if len(digits) == 11 and digits.startswith("1"):
        return digits[1:]
    if "+" in number[:2] or digits.startswith("00"):
        import phonenumbers

        try:
            return str(phonenumbers.parse("+" + digits.lstrip("0")).national_number)
        except phonenumbers.NumberParseException:
            return digits
    return digits.lstrip("0")
