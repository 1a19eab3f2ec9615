"""A secret-like name that heads a column: of CSV, of a table with rules or only with padding, or of an SQL insert."""

from __future__ import annotations

from collections.abc import Iterator

from .budget import Budget, Cost
from .names import MAYBE
from .values import compiled, has_words, is_hash, is_made_up, is_random
from .verdicts import is_dotted_name

Stretch = tuple[int, int]

_LONGEST_HEADING = 400
_HEADINGS = r'[|│ ]*(?:[\w "*-]+[,|│\t])+(?:[\w "*-]+|(?<![,]) *)\r?'
_PADDED_HEADINGS = r" *[A-Za-z_][\w()-]*(?: [\w()-]+){0,2}(?: {2,}[A-Za-z_][\w()-]*(?: [\w()-]+){0,2})+ *\r?"
_ROW = r"(?:[-+=|─┼├┤: ]{3,2000}\n)?(.{0,2000})\n?"  # It may follow a rule.
_COLUMNS_BEFORE = r"(?i)insert into [\w.\"`]+ ?\(([\w\s,\"`]*)\Z"
_COLUMNS_AFTER = r"(?i)[\w\s,\"`]{0,400}\)\s{0,16}values"
_SQL_VALUE = r"'((?:[^'\\\n]|\\.|''){0,2000})'|\w{1,32}\([^()]{0,200}\)|[^\s,()']{1,200}"
_SQL_ROW = r"[\s,]{0,32}\(((?:'(?:[^'\\\n]|\\.){0,2000}'|\([^()]{0,200}\)|[^'()]){1,2000})\)"


class Tables:
    """Searches the columns of one text."""

    def __init__(self, text: str, budget: Budget) -> None:
        self._text = text
        self._budget = budget
        self._judged: set[tuple[int, int, str, bool]] = set()

    def secrets_under(self, start: int, end: int, kind: str) -> list[Stretch]:
        """The secrets in the column that the name from `start` to `end` heads, if it heads one."""
        may_be_join_key = self._text[start:end].lower().endswith("_key")
        found = []
        for cell_start, cell_end in _cells(self._text, start, end):
            # Any row can look like headings. To search the rest of the column again for each would be quadratic.
            question = cell_start, cell_end, kind, may_be_join_key
            if question in self._judged:
                break
            self._judged.add(question)

            self._budget.spend(Cost.GLANCE)
            cell = self._text[cell_start:cell_end]
            value = cell.strip().strip('"`')
            if _is_secret(value, kind, may_be_join_key=may_be_join_key):
                value_start = cell_start + cell.find(value)
                found.append((value_start, value_start + len(value)))
        return found


def _is_secret(value: str, kind: str, *, may_be_join_key: bool) -> bool:
    if " " in value or len(value) < 6:
        return False
    if kind == MAYBE:
        if may_be_join_key and compiled("[0-9a-fA-F]+").fullmatch(value):
            return False  # A warehouse joins its tables on digests, in columns such as `customer_key`.
        return value.isalnum() and is_random(value) and not is_hash(value) and not has_words(value)
    is_name = is_dotted_name(value) or ("-" in value and value.islower() and has_words(value))
    return is_made_up(value) and not is_name


def _cells(text: str, start: int, end: int) -> Iterator[Stretch]:
    if not compiled(r'["`*]{0,2}(?: {0,64}[,|\t│)]|  | ?\r?\n)').match(text, end):
        return
    reach = max(0, start - _LONGEST_HEADING)
    if text.startswith((",", ")", '"', "`"), end) and (before := compiled(_COLUMNS_BEFORE).search(text, reach, start)):
        yield from _sql_cells(text, end, column=before[1].count(","))
        return
    line_start = max(text.rfind("\n", reach, start) + 1, reach)
    line_end = text.find("\n", end, end + _LONGEST_HEADING)
    if line_end < 0:
        return
    headings = text[line_start:line_end]
    if compiled(_HEADINGS).fullmatch(headings):
        separator = next(mark for mark in "|│\t," if mark in headings)
        column = text.count(separator, line_start, start)
        yield from _separated_cells(text, line_end + 1, separator, column, width=headings.count(separator) + 1)
    elif compiled(_PADDED_HEADINGS).fullmatch(headings):
        indent = start - line_start
        words_before = headings[:indent].rpartition("  ")[2].lstrip()  # As in "API KEY".
        yield from _padded_cells(text, line_end + 1, indent - len(words_before))


def _separated_cells(text: str, first_row: int, separator: str, column: int, width: int) -> Iterator[Stretch]:
    for row in compiled(_ROW).finditer(text, first_row):
        cells = row[1].split(separator)
        if separator == "," and '"' in row[1]:  # A cell in quotes may have commas of its own.
            cells = compiled(r'(?:^|,)("(?:[^"]|"")*"|[^,]*)').findall(row[1])
        if len(cells) != width:
            return
        start = row.start(1) + sum(len(cell) + 1 for cell in cells[:column])
        yield start, start + len(cells[column])


def _padded_cells(text: str, first_row: int, indent: int) -> Iterator[Stretch]:
    """A cell is one word that starts right below its heading."""
    for row in compiled(_ROW).finditer(text, first_row):
        is_aligned = indent == 0 or row[1][max(0, indent - 2) : indent].isspace()
        cell = compiled(r"\S{0,2000}[^\s:;,](?=  |\s*\Z)").match(row[1], indent)
        if not is_aligned or "  " not in row[1].strip():
            return
        if cell:
            yield row.start(1) + cell.start(), row.start(1) + cell.end()


def _sql_cells(text: str, name_end: int, column: int) -> Iterator[Stretch]:
    previous = compiled(_COLUMNS_AFTER).match(text, name_end)
    while previous and (row := compiled(_SQL_ROW).match(text, previous.end())):
        values = list(compiled(_SQL_VALUE).finditer(text, *row.span(1)))
        if column < len(values) and values[column][1]:
            yield values[column].span(1)
        previous = row
