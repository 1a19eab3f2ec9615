"""Payment cards and their security codes.

One number in ten passes the Luhn check by chance. So a card also needs an issuer's prefix at that issuer's length, and
must not be called something else. No issuer starts with 1, as every epoch timestamp of our time does.
"""

from __future__ import annotations

from ..secrets.budget import Cost
from ..secrets.values import compiled, word_set
from .reading import Found
from .value_labels import Labels, digits_of, meaningful_words, names_a_thing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_ISSUERS = "|".join(
    (
        r"4(?:\d{12}|\d{15}|\d{18})",  # Visa
        r"(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}",  # Mastercard
        r"3[47]\d{13}",  # American Express
        r"(?:30[0-5]|3[689]\d)(?:\d{11}|\d{13})",  # Diners Club
        r"35(?:2[89]|[3-8]\d)\d{12}",  # JCB
        r"(?:60\d|64[4-9]|65\d|508|8[12]\d)\d{13}",  # Discover and RuPay
        r"62\d{14,17}",  # UnionPay
        r"(?:5018|5019|5020|5038|5893|6304|6759|676[1-3])\d{12,15}",  # Maestro and Dankort
        r"(?:220[0-4]|506\d|509\d|636\d|9792)\d{12}",  # Mir, Elo, Verve and Troy
    )
)
_GAP = r"(?: - |  |[ .+_-])"  # A plus is a space in a submitted form.
_START = r"(?=[2-9][0-9])(?:(?<![A-Za-z0-9])|(?<=%B))"  # A magnetic stripe's track begins with `%B`.
_END = r"(?![A-Za-z0-9])"
_UNBROKEN = r"[0-9]{13,19}"
_FOURS = rf"[0-9]{{4}}(?:{_GAP}[0-9]{{4}}){{2}}{_GAP}"
_PRINTED = (
    _UNBROKEN,
    rf"{_FOURS}[0-9]{{4}}",
    rf"{_FOURS}[0-9]{{4}}{_GAP}[0-9]{{3}}",
    rf"{_FOURS}[0-9]{{1,3}}",
    rf"[0-9]{{4}}{_GAP}[0-9]{{6}}{_GAP}[0-9]{{4,5}}",
)
_ANY_GROUPING = rf"[0-9](?:(?:{_GAP}|\r?\n)?[0-9]){{12,18}}"
# A number that is not called a card must be printed like one, and begin as some issuer's do.
_ISSUED = rf"(?=2[2-7]|[3-6]|8[12]|97)(?:{'|'.join(_PRINTED)})"
_CARD_WORDS = word_set("""
    card cards creditcard cardnumber cardno cardnum cc ccn ccnum ccnumber pan visa mastercard amex discover maestro
    jcb diners unionpay
""")

_CODE_NAME = (
    r"(?:cv[vcn]2?|ccv|cav2|(?:security|card)[ _-]?code|card[ _-]?verification|verification[ _-]?value"
    r"|digits on the back|(?:3|three)[ -]digit code"
    r"|(?:karten)?prüf(?:nummer|ziffer)|sicherheitscode|cryptogramme(?: visuel)?|code de sécurité|beveiligingscode"
    r"|c[oó]digo de segur(?:idad|ança)|codice di sicurezza|セキュリティー?コード|安全码|보안 ?코드)"
)
_CODE = r"([0-9]{3,4})(?![A-Za-z0-9]|[./:-][0-9])"
_TO_CODE = (
    r"(?:[ _-]?(?:code|number|num|no\.?|value))?"
    r"(?:[\s\"'`*:=#>()\[\]?,|-]{0,12}|[ a-z]{0,30} (?:is|are|was|ist|lautet|est|es|é|è):? [\"'`*]{0,2}|[は是는] ?"
    r"|\"[ a-z=\"]{0,30} value=\")"
)
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=[a-z])(?=[CS][a-z]|CV))"
_NAMED_CODE = rf"{_WORD_START}(?i:{_CODE_NAME}{_TO_CODE}){_CODE}"
# Beside a card, a vaguer name is enough.
_VAGUE_NAME = r"(?:code|cid|csc|cvd|sec|security|verification|back)"
_NOT_ITS_CODE = r"(?i)(?:status|error|exit|area|zip|post|postal|country|response|decline|http|auth)[ _-]?\Z"
_NEARBY_CODE = rf"(?i)(?<![a-z]){_VAGUE_NAME}{_TO_CODE}{_CODE}"
_NEARBY = 120
_BETWEEN = r"[\s,;|/:\"'-]{1,6}"
_EXPIRY = r"(?:0?[1-9]|1[0-2])[ ,;|/\"'-]{0,4}(?:20)?[2-4][0-9]|20[2-4][0-9]-[01][0-9](?:-[0-3][0-9])?"
_FOLLOWING_CODE = (
    rf"(?i)(?:{_BETWEEN}(?:exp[a-z.]{{0,8}}[ :]{{0,2}})?(?P<expiry>{_EXPIRY}))?{_BETWEEN}{_CODE}"
    r"(?! ?(?:[%$€£]|usd|eur|gbp|dollars|euros|pounds|ms\b|ok\b|times))"
)

# What is said only of a card. After an order's number a bare date could be the order's, so it must be called an expiry.
_CARDS_DETAILS = (
    r"(?i)[^0-9\n]{0,24}?(?<![a-z])(?:"
    rf"(?:exp[a-z.]{{0,8}}|valid (?:thru|until))(?: date| on)?[ :]{{0,2}}[01]?[0-9]/(?:20)?[2-4][0-9](?![0-9/])"
    rf"|{_CODE_NAME}{_TO_CODE}[0-9]{{3}})"
    rf"|{_BETWEEN}[01][0-9]/[2-4][0-9]{_BETWEEN}[0-9]{{3}}(?![0-9.,])"
)


def find(text: str, labels: Labels) -> Iterator[Found]:
    """Finds each card, and the security codes beside it."""
    layout = _ISSUED
    if labels.may_have(_CARD_WORDS):
        layout = _ANY_GROUPING
    done = 0
    for start in compiled(rf"{_START}(?={layout})").finditer(text):
        labels.budget.spend(Cost.GLANCE)
        if start.start() >= done and (card := _card_at(text, start.start(), labels, last_end=done)):
            done = card.end
            labels.budget.spend(Cost.SEARCH)
            yield card
            yield from _codes_beside(card, text, labels)


def find_named_codes(text: str, key: str, labels: Labels) -> Iterator[Found]:
    """Finds the security codes that their name gives away, with no card in sight."""
    for match in compiled(_NAMED_CODE).finditer(text):
        yield Found(*match.span(1))
    for start, end, name in (0, len(text), key), *labels.cells():
        code = compiled(r"[ \"']{0,32}([0-9]{3,4})[ \"']{0,32}").fullmatch(text, start, end)
        if code and compiled(rf"(?i){_CODE_NAME}(?:[ _-]?(?:code|number|value))?\W{{0,32}}\Z").search(name):
            yield Found(*code.span(1))


def codes_among(members: Sequence[tuple[str | int, object]], card_index: int) -> Iterator[str | int]:
    """The keys of the codes in an object, or their indexes in a row, whose member at `card_index` is a card."""
    first = max(0, card_index - 8)
    for key, value in members[first : card_index + 8]:
        is_vaguely_named = isinstance(key, str) and compiled(_VAGUE_NAME).fullmatch(" ".join(meaningful_words(key)))
        if is_vaguely_named and compiled(_CODE).fullmatch(str(value)):
            yield key

    # In a row, the next few members are read as a line of CSV would be.
    following = members[card_index + 1 : card_index + 4]
    row = "".join(f",{value}" for key, value in following if isinstance(key, int))
    card = digits_of(str(members[card_index][1]))
    if code := _code_following(card, row, 0):
        commas_before = min(row.count(",", 0, code.start), len(following))
        key, _ = following[commas_before - 1]
        yield key


def _card_at(text: str, start: int, labels: Labels, last_end: int) -> Found | None:
    """The card that begins at `start`, if one does. `last_end` is where the card before it ended."""
    is_called_card = _is_called_card(labels, start)
    if not is_called_card and not compiled(_ISSUED).match(text, start):
        return None
    labels.budget.spend(Cost.JUDGEMENT)
    for shape in (*_PRINTED, _ANY_GROUPING):
        match = compiled(shape + _END).match(text, start)
        if not match:
            continue
        card = Found(start, match.end(), digits_of(match[0]))
        if is_called_card:
            is_likely = True
        else:
            has_issuer = shape != _ANY_GROUPING and compiled(_ISSUERS).fullmatch(card.value) is not None
            is_whole = has_issuer and not _is_part_of_more(card, text, last_end)
            is_likely = is_whole and not _is_something_else(card, text, labels)
        if is_likely and _passes_luhn(card.value):
            return card
    return None


def _is_called_card(labels: Labels, start: int) -> bool:
    if not labels.may_have(_CARD_WORDS):
        return False
    label = labels.of(start)
    return bool(label) and label[-1] in _CARD_WORDS


def _is_part_of_more(card: Found, text: str, last_end: int) -> bool:
    """Whether the digits are only a piece of a decimal, a hyphenated id, an IBAN or a row of numbers."""
    before = text[max(last_end, card.start - 12) : card.start]
    if compiled(r"(?:[0-9]\.|[A-Za-z0-9][_-])\Z").search(before):
        return True
    if compiled(r"\.(?!0\b)[0-9]|-[A-Za-z0-9]{4}").match(text, card.end):
        return True
    if card.end - card.start == len(card.value):
        return False  # The rest is about groups.
    if compiled(r"(?:[A-Z]{2}[0-9]{2} (?:[A-Z0-9]{4} )?|\b[0-9]{4} [0-9]{4} )\Z").search(before):
        return True
    if compiled(r"\b[0-9]{4} \Z").search(before) and compiled(r" [0-9]{4}\b").match(text, card.end):
        return True
    row = compiled(r"(?: [0-9]{4}\b){2,4}").match(text, card.end)
    if not row:
        return False
    is_expiry = compiled(rf" (?:{_EXPIRY}) [0-9]{{4}}").fullmatch(row[0])
    return not (is_expiry or compiled(_ISSUERS).fullmatch(digits_of(row[0])))


def _is_something_else(card: Found, text: str, labels: Labels) -> bool:
    """Whether a number that could be a card is more likely an order's number, a long id or a barcode."""
    if compiled(_CARDS_DETAILS).match(text, card.end):
        return False
    label = labels.of(card.start)
    is_unbroken = card.end - card.start == len(card.value)
    if names_a_thing(label):
        # People do write "for my order 4111 1111 1111 1111", and a card that leaks is the worse mistake.
        return is_unbroken or label[-1] != "order"
    if is_unbroken and len(card.value) > 16:  # Such cards are rare, and 64-bit ids are not.
        return _CARD_WORDS.isdisjoint(meaningful_words(labels.before(card.start)))
    if len(card.value) == 13:
        from stdnum import ean

        return ean.is_valid(card.value)
    return False


def _passes_luhn(digits: str) -> bool:
    from stdnum import luhn

    return luhn.is_valid(digits)


def _codes_beside(card: Found, text: str, labels: Labels) -> Iterator[Found]:
    """The security codes after a card: one that simply follows it, and those with a vague name such as `code`."""
    if code := _code_following(card.value, text, card.end):
        heading = labels.heading_of(code.start)
        if heading is None or compiled(_VAGUE_NAME).fullmatch(" ".join(meaningful_words(heading))):
            yield code
    for match in compiled(_NEARBY_CODE).finditer(text, card.end, card.end + _NEARBY):
        is_whole = not text[match.end() : match.end() + 1].isdigit()  # The window may end inside a number.
        if is_whole and not compiled(_NOT_ITS_CODE).search(text, max(0, match.start() - 12), match.start()):
            yield Found(*match.span(1))


def _code_following(card: str, text: str, position: int) -> Found | None:
    """The code at `position`, as in `, 12/27, 123`. Only American Express has codes of four digits."""
    match = compiled(_FOLLOWING_CODE).match(text, position)
    if match and (len(match[2]) == 3 or card.startswith(("34", "37"))):
        return Found(*match.span(2))
    return None
