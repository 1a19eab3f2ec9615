"""A word that is plainly a credential, near a name that no syntax ties it to.

That is how secrets stand in prose, in a call's arguments, and in the output of a command that asks for one:

    $ cat /run/secrets/db_password        Your password for the VPN is "tiger824".
    8Wkz4sv2lXm5BgznXIYaj7f7              jwt.sign(claims, 'sPvR%mA=jVhjS=S')
"""

from __future__ import annotations

from .budget import Budget, Cost
from .names import MAYBE, PASSWORD, kind_of, names_no_secret
from .values import compiled, has_words, is_chosen, is_code, is_hash, is_identifier, is_natural, is_random

_REACH = 160
_MOST_BELOW = 20
_QUOTED = r"""(?<![^\s(,=:\[>b])(["'`])([^\s"'`]{6,200})\1"""
_TWO_HUMPS = r"[A-Z][^\sA-Z]{1,64}[A-Z]"  # Every key that `_is_plain` accepts has them, and few lines do.
_WHOLE_WORD = r"""(?<!\S)([^\s"'`]{6,200}?)[.,]?(?!\S)"""
# A line that is one word, or ends in a field's value.
_BELOW = r"""(?x)
    (?:[-=\ \r]{0,200}\n){0,2}                              # Empty lines, or a heading's rule.
    (?: (?i:[\w\ ]{0,24}value):\  | \s{0,32}<Value>         # Secret value: x
      | \ {0,16} (?:\(\d{1,2}\)\ | \d{1,2}\.\ )?            # 1. x
      | [\w.-]{1,40}\s{2,80} (?:\w{1,16}\s{2,80})?          # key1  Full  x
    )?
    (\S{6,200}?) (?:</Value>)? \r?(?:\n|\Z)
"""
_NAMES_ANOTHER_THING = (
    r"(?i)(?:\b(?:for|from|user|host|on|in|of|at|id|name|account|commit|version)|_id|Id)[\s\"':=]{1,4}\Z"
)
_LABEL = r"""(?<![\w-])([A-Za-z][\w-]{1,40})\\?["']? ?[:=] ?\\?\Z"""
_PUBLIC_PART_OF_A_WEB_KEY = r"""["'](?:[xyn]|x5[ct](?:#S256)?)["']: ?\[?\Z"""
_ID = r"[a-z]{2,10}[_-][A-Za-z0-9]{8,31}|[\w.-]+[:=].{12,}|.*://.*"


def find(text: str, start: int, end: int, kind: str, budget: Budget) -> list[tuple[int, int]]:
    """The secrets on the line of the name that stands from `start` to `end`, or else on the lines below it."""
    found = _on_the_line(text, start, end, kind, budget)
    line_end = text.find("\n", end, end + _REACH)
    if found or line_end < 0:
        return found
    is_key_file = text[start:end].endswith((".key", "key1")) or "value" in text[end:line_end].lower()
    if kind == MAYBE and not is_key_file:
        return []
    is_heading = len(text[end:line_end].strip(": \r")) == 0
    return _below(text, line_end + 1, kind, is_heading)


def _on_the_line(text: str, start: int, end: int, kind: str, budget: Budget) -> list[tuple[int, int]]:
    """The secrets within reach of the name, on its own line."""
    reach = max(0, start - _REACH)
    line_start = max(text.rfind("\n", reach, start) + 1, reach)
    line_end = text.find("\n", end, end + _REACH)
    if line_end < 0:
        line_end = end + _REACH

    is_login = text[start:end].lower() in ("creds", "credentials")
    is_password = kind == PASSWORD or is_login
    if not is_password and not compiled(_TWO_HUMPS).search(text, line_start, line_end):
        return []

    found = []
    for word in compiled(f"{_QUOTED}|{_WHOLE_WORD}").finditer(text, line_start, line_end):
        budget.spend(Cost.WORD)
        group = word.lastindex or 0
        is_quoted = word[1] is not None
        is_name_itself = word.start() < end and start < word.end()
        if is_name_itself or (kind == MAYBE and not (is_quoted or is_login)):
            continue
        may_be_chosen = is_password and word.start() > start
        if _is_plain(word[group], may_be_chosen) and not _is_labelled_otherwise(text, word.start(), start):
            found.append(word.span(group))
    return found


def _is_labelled_otherwise(text: str, word_start: int, name_start: int) -> bool:
    """Whether what stands right before a word says that it is something else, as in `user x` or `"etag": x`."""
    if compiled(_NAMES_ANOTHER_THING).search(text, max(0, word_start - 16), word_start):
        return True
    if compiled(_PUBLIC_PART_OF_A_WEB_KEY).search(text, max(0, word_start - 16), word_start):
        return True
    label = compiled(_LABEL).search(text, max(0, word_start - 48), word_start)
    return label is not None and label.start() != name_start and _is_no_secret(label[1])


def _is_no_secret(label: str) -> bool:
    """Whether this names an id, or a token or key of a kind that is known to be public, such as `nextPageToken`."""
    is_public_kind = label.lower().endswith(("token", "key")) and kind_of(label) is None
    return is_public_kind or names_no_secret(label)


def _below(text: str, at: int, kind: str, is_heading: bool) -> list[tuple[int, int]]:
    """The secrets on the lines from `at` on. Right under a heading, even what could be a digest is one."""
    hex_key = "[0-9a-f]{32}"
    if is_heading:
        hex_key = "(?:0x)?[0-9a-f]{32,128}"
    found: list[tuple[int, int]] = []
    while len(found) < _MOST_BELOW and (line := compiled(_BELOW).match(text, at)):
        is_hex_key = compiled(hex_key).fullmatch(line[1])
        label = line[0].split()[0]
        if label != line[1] and names_no_secret(label):
            break
        if not (is_hex_key or _is_plain(line[1], kind == PASSWORD)):
            break
        found.append(line.span(1))
        at = line.end()
    return found


def _is_plain(word: str, may_be_chosen: bool) -> bool:
    """Whether it is a credential on its looks alone, and not a hash, an id, a path or code."""
    if may_be_chosen and is_chosen(word):
        return True
    has_both_cases = word not in (word.lower(), word.upper())
    if not has_both_cases or len(word) < 12 or is_hash(word) or is_code(word) or not is_random(word, 12):
        return False
    if is_identifier(word) or has_words(word):
        return False
    is_labelled = compiled(_ID).fullmatch(word) and is_natural(compiled(r"[_:=-]").split(word)[0] + "_name")
    parts = compiled(r"[/.]").split(word)
    is_path = len(parts) > 1 and any(len(part) > 3 and part.islower() and is_natural(part) for part in parts)
    changes_case = len(compiled("[A-Z]+[^A-Z]").findall(word))
    is_choppy = changes_case >= 3 or (may_be_chosen and changes_case == 2)
    return is_choppy and not (is_labelled or is_path)
