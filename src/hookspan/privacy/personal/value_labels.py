"""What a value is called. The same digits are a phone number after `tel:`, and an order's after `order`."""

from __future__ import annotations

import bisect

from ..secrets.budget import Budget, Cost
from ..secrets.values import compiled, word_set
from .languages import in_english, with_translations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_WINDOW = 48
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_NAME_AND_GAP = r"([ \t\"'`*:=#>(\[\]/_-]{0,8}|\.:? ?|[\"']?: ?\[?\s{1,16}[\"']?)"
# These say nothing of their own: `order number is` names an order, and `call me at` a call.
_FILLERS = word_set("""
    number numbers num no nr is was are my me us our your his her their the a at on to value s e
    home work primary secondary
""")
_OF_THINGS = word_set("""
    id ids uid uuid guid order orders invoice invoices tracking shipment parcel ref reference txn transaction ticket
    booking confirmation receipt case sku ean upc gtin isbn barcode imei serial part item product model
    timestamp ts time epoch ms us ns millis micros nanos created updated mtime date
    hash sha checksum crc digest commit version build revision seed nonce inode offset size bytes count total
    trace span job run request status pid seq sequence snowflake
""")
_DELIMITERS = (",", "\t", "|", ";", "│", "  ")
_IN_HEADINGS = word_set("""
    card cc cv csc code pan phone tel mobil cell fax ssn social order id ip version track invoice
    nummer handy celular tél portable móvil movil pedido commande ordine тел заказ 電話 电话 手机 전화 注文 订单 주문
""")
_LONGEST_HEADER = 2000
_MOST_WORDS_IN_HEADING = 4


class Labels:
    """Reads the labels of the values in `text`. `key` is the name that the whole of it stands under, if any."""

    def __init__(self, text: str, key: str, budget: Budget) -> None:
        self.budget = budget
        self._text = text
        self._key = key
        self._read: dict[int, list[str]] = {}
        self._mentioned: dict[frozenset[str], bool] = {}
        self._cells: list[tuple[int, int, str]] | None = None

    def of(self, start: int) -> list[str]:
        """The meaningful words of the label of the value at `start`. The last says the most."""
        if start not in self._read:  # Several finders ask about one number.
            self.budget.spend(Cost.GLANCE)
            self._read[start] = self._label_at(start)
        return self._read[start]

    def may_have(self, words: frozenset[str]) -> bool:
        """Whether any label could be one of `words`. If not, a text of thousands of numbers needs none read."""
        if words not in self._mentioned:
            lowered = f"{self._key} {self._text}".lower()
            self._mentioned[words] = any(word in lowered for word in with_translations(words))
        return self._mentioned[words]

    def _label_at(self, start: int) -> list[str]:
        """A value's label is its column's heading, or else the words that lead straight up to it."""
        if heading := self.heading_of(start):
            return meaningful_words(in_english(heading))
        before = in_english(self.before(start))
        last_letter = compiled(r"(?s).*[A-Za-z][0-9]?").match(before)
        if not last_letter or not compiled(_NAME_AND_GAP).fullmatch(before, last_letter.end()):
            return []
        return meaningful_words(before)

    def before(self, start: int) -> str:
        """What leads up to `start`, for a word that need not be the label itself."""
        if start < _WINDOW and self._key:
            return f"{self._key}: {self._text[:start]}"
        return self._text[max(0, start - _WINDOW) : start]

    def heading_of(self, start: int) -> str | None:
        """The heading of the column that `start` is in, if it is in a table."""
        before = self._text[max(0, start - 2) : start]
        if before[:1].isalpha() and before[1:] == " ":
            return None  # It is in a sentence, so the text need not be searched for tables.
        cells = self.cells()
        index = bisect.bisect_left(cells, (start + 1,)) - 1
        if index >= 0 and start < cells[index][1]:
            return cells[index][2]
        return None

    def cells(self) -> list[tuple[int, int, str]]:
        """The start, end and heading of each cell of the tables in the text."""
        if self._cells is None:
            self._cells = list(_cells_of_tables(self._text))
        return self._cells


def meaningful_words(name: str) -> list[str]:
    """The words of a label or a key in lower case, without fillers: `myPhoneNumber` has only `phone`."""
    words = [word.lower() for word in compiled(_WORD).findall(name)]
    if words[-1:] == ["us"] and name.rstrip("\"':= ").endswith("_us"):
        return words  # Microseconds.
    return [word for word in words if word not in _FILLERS]


def names_a_thing(label: list[str]) -> bool:
    """Whether the label is that of an order, a time, a hash or the like."""
    return bool(label) and label[-1] in _OF_THINGS


def stands_alone(text: str, start: int, end: int) -> bool:
    """Whether the stretch is no piece of a longer row of numbers, a decimal or a hyphenated id."""
    is_continuation = compiled(r"(?:[0-9][ .:]|\w-)\Z").search(text, max(0, start - 2), start)
    is_continued = compiled(r"[ .:][0-9]|-\w").match(text, end)
    return not (is_continuation or is_continued)


def digits_of(text: str) -> str:
    return compiled(r"[^0-9]").sub("", text)


def _cells_of_tables(text: str) -> Iterator[tuple[int, int, str]]:
    """A table is a header, and the lines below it that have as many cells: CSV, Markdown, or a database's output."""
    headings: list[str] = []
    delimiter = ""
    for line in compiled(r"[^\r\n]+").finditer(text):
        if not compiled(r"[0-9]{3}|[0-9]\.[0-9]").search(line[0]):
            if len(line[0]) < _LONGEST_HEADER and any(map(line[0].lower().__contains__, _IN_HEADINGS)):
                delimiter = max(_DELIMITERS, key=line[0].count)
                headings = _headings_in(line[0], delimiter)
        elif headings:
            cells = list(compiled(_cell(delimiter)).finditer(text, line.start(), line.end()))
            if len(cells) == len(headings):
                for cell, heading in zip(cells, headings, strict=True):
                    yield cell.start(), cell.end(), heading


def _headings_in(line: str, delimiter: str) -> list[str]:
    """The headings in a line, or none if it reads more like a sentence than a table's header."""
    most_cells = line.count(delimiter) + 1
    if len(line.split()) > (_MOST_WORDS_IN_HEADING + 1) * most_cells:  # A delimiter may count as a word.
        return []
    headings = [cell[0] for cell in compiled(_cell(delimiter)).finditer(line)]
    if len(headings) < 2 or any(len(heading.split()) > _MOST_WORDS_IN_HEADING for heading in headings):
        return []
    return headings


def _cell(delimiter: str) -> str:
    """The pattern of one cell in a table with this delimiter."""
    if delimiter == "  ":
        return r"[^ ]+(?: [^ ]+)*"
    return rf'(?<![^{delimiter}\r\n])(?:"[^"]{{0,500}}"|[^{delimiter}]*)'
