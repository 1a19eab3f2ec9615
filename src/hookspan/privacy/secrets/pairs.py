"""A secret-like name beside a value, in any syntax.

For each such name in the text, the question here is what ties a value to it:

    a sign          DB_PASSWORD=x    "token": "x"    password: |  (and x below)
    a call          setPassword("x")
    the next item   ["--password", "x"]  (also on the next line)
    an element      <password>x</password>
    another field   name: DB_PASSWORD, value: x
    a column        user,password  (and rows below; see `tables`)
    only a gap      --password x     token is x      | api_key | x |
    nothing         see `nearby`

The weaker the tie or the name, the more the value itself must look like a credential (`verdicts`). Where the name
begins its line, as in YAML, INI and `.env`, a value may hold any symbol. Elsewhere it ends where the syntax around the
name would end it.
"""

from __future__ import annotations

from collections.abc import Iterator

from . import nearby, verdicts
from .budget import Budget, Cost
from .names import MAYBE, PASSWORD, SECRET, STEMS, kind_of
from .tables import Tables
from .values import (
    compiled,
    has_words,
    is_chosen,
    is_code,
    is_hash,
    is_identifier,
    is_made_up,
    is_natural,
    is_random,
    is_stand_in,
    is_technical,
)

Stretch = tuple[int, int]

_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_LONGEST_NAME = 64
_NEAR = 256  # How far from a name its value is looked for, and how much of a value is judged.
_LONGEST_VALUE = 8192
_USUAL_VALUE = 32  # `Cost.SEARCH` pays for judging a value of this length.
# What ties a value to the name before it, as the `": ` of `"token": "x"` does.
_SIGN = r"""(?x)
    (?:(?<=Secret)\ ID)?                                  # Vault's "Secret ID".
    (?P<closed> \\{0,3}["'`]\]? | \] | \*\* )?            # The end of the name's quotes, brackets or bold type.
    (?:\[\d{0,4}\](?=\ =))?                               # An array's size: key[32] =
    (?: \??:\ ?&?(?:'static\ )?[A-Za-z][\w\[\]]{1,15}(?=\ =)    # A type: token: str =
      | \ (?:As\ S|s)tring(?=\ =)                               # In Visual Basic and Go.
    )?
    (?P<sign>
        [ \t.]{0,80}
        (?: := | => | \?= | <-(?=\ ) | :(?!:) | =(?![=~][ "'=]) )    # Neither a scope nor a comparison.
        (?:\*\*\ )? [ \t]{0,80}
    )
"""
_SHORT_VALUE = r"""(?x)
    ["']? \ ? [:=] \ ?
    (?: "[\w:.-]{0,15}" (?!\ ->) | '[\w:.-]{0,15}' | [\w:.-]{1,15} (?=[\s,;&}]) (?!\ =) )   # Too short to be a key.
"""
_CALL = r"""(?:\(\s?|["'], ?|["']?[\])]{0,2} (?:\|\||\?\?|or|[=!]==?) )(?=["'])"""
# What may stand between a sign and its string: a line break, or a type that wraps it.
_BEFORE_STRING = (
    r"""(?:\(?[ \t]*\r?\n\s{0,64}|string\(\d+\) |(?:String::from|new String|\[\]byte|Secret(?:Str|::new)?|Some"""
    r"""|Buffer\.from|bytes|Encoding\.\w+\.GetBytes|<<)\(?){1,2}(?=[bfr]?["'][^\n]{1,2000}?["'](?!\s{0,4}:))"""
)
_NEXT_LINE_ITEM = r"""["']?,?\r?\n[ \t]{0,64}(?:- |\d{1,4}\) |(?=["']))"""
_GAP = r"""["'`*]{0,2}(?:[ \t]{0,80}[|│][ \t]{1,80}|[ \t]{1,80}(?:(?:is now|is|was|set to|to):? )?)"""
_REMARK = r"(?: [^\n:=]{1,60}?(?::| is:?| to)|:)\s{1,16}"
# A string in any language. The last group that matched is what it holds.
_QUOTED = r'''(?x)
    [bfr@]?
    (?: \\" ((?:[^"\\\n]|\\[^"\n])*) (?:\\"|$)    # Inside another string: \"x\"
      | """ ([^"]*) """
      | " ((?:[^"\\\n]|\\.)*) (?:"|$)             # A cut may have taken its end.
      | ' ((?:[^'\n]|'')*) (?:'|$)
      | ` ([^`\n]*) `
    )
    (?![^\s,;.:)\]}>/&|\\"'<+*?])                 # If a word follows, that quote opened a string.
'''
# Where a line of a file begins, also behind the marks of `cat -n`, a diff, grep, a list or a comment.
_LINE_START = r"(?:[ \t]*\d+(?:\t|→)|[\w./-]+:(?:\d+:)?)?[-+>#*]?([ \t]*)(?:export |set |ENV |ARG |- )?"
_SCHEME = r"""(?i)\\?["']?(?:basic|bearer|token|digest|(?=[\w-]{2,24} +(?:\w+=|[^\s"']{12}))[a-z][\w-]+) +"""
_CREDENTIALS = r"""(?:\w+="[^"\n]*",? ?)+|(?:[\w-]+=[^\s,"'\\]+,? ?){2,}|[^\s"'\\`]+"""
_NAME_FIELD = r"""(?i)(?:name|key|variable|id)\\?["']?(?:\s{0,16}[:=>]\s{0,4}| )\\?["']?[\w/:]{0,64}\Z"""
_VALUE_FIELD = (
    r"""(?i)(?<![a-z])(?:parameter|option|secret)?(?:value|default)\\?["']?\s{0,16}[:=>][ \t]{0,4}|--value """
)
_NEXT_ITEM = r"""(?i)\}|/>|\n\s{0,32}- |[^/\w]name\\?["']?[:=>](?!"[\w.]{0,32}value">)"""
# Compact JSON has no space to end a word. An object's own fields are judged in their turn.
_JSON_WITHOUT_QUOTES = r"""(?x)
      (-?\d[\d.]{0,40}|true|false|null) (?=[}\]]{0,16}(?:,\{?\\?"|\s|\Z))    # 12,"next"
    | \[?\{\\?"                                                              # {"inner"
    | (?:\{\}|\[\])[,}]                                                      # [],
"""
# As in `x","next":` or `x"}`.
_END_OF_JSON_STRING = r"""\\?"(?:,\\?"[\w.@-]{1,40}\\?":|[}\]]{1,8}(?:,[{"\\]|\s|\Z))"""
_DEFINES = (
    r"(?:#\s{0,4}define|\bENV|\bset(?:env|x)?|SetEnv)(?: -\w{1,4})?[ \t(]{1,16}\Z"  # In C, Docker, CMake or a shell.
)
_BLOCK = r"(?:[|>][+-]?)?[ \t]*\r?\n(?=([ \t]{1,64}))((?:\1.*\n?)+)"
_LIST_BELOW = r"(?:\r?\n[ \t]{0,64}- \S+(?=\r?\n|\Z))+"  # YAML need not indent a list under its key.
_ONE_WORD_LINE = r"""(?m)^(?:[ \t]*- |[ \t]+)["']?([^\s"']*[^\s"':])["']?\r?$"""
_VALUE_LIKE_AN_ID = r"""["']?\s{0,8}[:=]?\s{0,8}["']?(?:[0-9a-fA-F]{16,64}|[\w-]{16,22})(?![\w+/=-])"""
_ABOUT_LOOKUPS = r"""(?xi)
    cache | etag | partition | offset | shard | dedup | idempot | fingerprint
    | msgid | msgctxt | translat | locali[sz] | doc_count | node_id
"""
# Python's statement, or the result of a test, whose name follows.
_NO_PASSWORD_AFTER_PASS = (
    r"\r?\n|\Z|[:\]]?[ \t]{1,80}\S{0,200}?(?:[Tt]est[A-Z_s./-]|[._-](?:test|spec)|::|\.[a-z]{1,3}(?!\S))"
)
_AFTER_A_TEST = r"\r?\n|::|\(|/| \(\d| (?:PASSED|FAILED|SKIPPED|\.\.\.)"  # A run has hundreds of these.
_DIRECTIVES = ("requirepass", "masterauth", "rootpw")  # Of Redis and OpenLDAP.
_TAG = r"""<(?:\w+:)?\Z|<\w+ (?:name|key)=["']\Z"""
_ELEMENT = r"""["']?(?: [^<>]{0,200})?>\s{0,32}(?:<!\[CDATA\[)?([^\s<][^\n]{0,2000}?)(?:\]\]>)?\s{0,32}</"""


def find(text: str, lowered: str, present: set[str], budget: Budget) -> Iterator[Stretch]:
    """`present` has the `STEMS` that are in the text."""
    done = 0
    tables = Tables(text, budget)
    for start, end in _names(text, lowered, present.intersection(STEMS), budget):
        if start < done:
            continue
        kind = _kind_at(text, start, end)
        if kind and not _means_something_else(text, start, end):
            for stretch in _Name(text, start, end, kind, budget).values(tables):
                done = max(done, stretch[1])
                yield stretch


def _names(text: str, lowered: str, stems: set[str], budget: Budget) -> list[Stretch]:
    """Each name that has one of the stems in it."""
    found = set()
    for stem in stems:
        at = lowered.find(stem)
        while at >= 0:
            budget.spend(Cost.GLANCE)
            before = text[max(0, at - _LONGEST_NAME) : at]
            after = text[at : at + _LONGEST_NAME]
            start = at - len(before) + len(before.rstrip(_NAME_CHARACTERS))
            rest = after[: len(after) - len(after.lstrip(_NAME_CHARACTERS))]
            end = at + len(rest.rstrip(".-"))
            found.add((start, end))
            at = lowered.find(stem, max(end, at + 1))
    return sorted(found)


def _kind_at(text: str, start: int, end: int) -> str | None:
    """The kind of the name that stands here, as far as what is right before it changes that."""
    name = text[start:end]
    previous = text[start - 1 : start]
    if previous == "\\":  # The first letter may be that of an escape, such as \n.
        return kind_of(name[1:]) or kind_of(name)
    if previous == " " and name.lower() in ("key", "keys", "phrase", "token"):  # As in "API key".
        word_before = text[max(0, start - 16) : start - 1].rpartition(" ")[2]
        return kind_of(f"{word_before}_{name}".lower())
    if name == "code" and previous in ("?", "&"):
        return MAYBE
    if name == "PWD" and previous == ";":  # In a connection string, and not the folder.
        return PASSWORD
    return kind_of(name)


def _means_something_else(text: str, start: int, end: int) -> bool:
    """Whether a secret-like name stands where it is known to have no secret beside it."""
    name = text[start:end]
    if name.startswith(("test_", "Test")):
        return compiled(_AFTER_A_TEST).match(text, end) is not None
    if text.endswith("::", 0, start) and name.istitle():  # A class, as in `Test2::Event::Pass`.
        return True
    if name.lower() == "pass":
        is_result = text.endswith("--- ", 0, start) or text.startswith("\tPASS\t", start - 1)  # Of Go, or in a table.
        return is_result or compiled(_NO_PASSWORD_AFTER_PASS).match(text, end) is not None
    if name.lower() == "key":
        return _is_lookup_key(text, start, end)
    if name == "_key":  # A document's id, in several databases.
        return text.endswith('"', 0, start)
    if name.lower().endswith("signature"):  # It is made to be shown. Only in a URL does it open a door.
        return compiled(r"""["']?:|=["']""").match(text, end) is not None
    if name == "passwd":  # The file, or the account of that name in it.
        return text.endswith("/etc/", 0, start) or compiled(r":[x*!]:\d+:").match(text, end) is not None
    if text.endswith(":", 0, start):  # An ARN says where a secret is kept.
        return "arn:aws" in text[max(0, start - 100) : start]
    return text.endswith("checksum/", 0, start)  # Helm's digest of a secret.


def _is_lookup_key(text: str, start: int, end: int) -> bool:
    """Whether a bare `key` is what something is looked up by. Its value may look like an id, so the context decides."""
    if not compiled(_VALUE_LIKE_AN_ID).match(text, end):
        return False
    is_qualified = kind_of(text[max(0, start - 16) : end].replace(" ", "_")) == SECRET  # As in "API key".
    if is_qualified or text.endswith(("?", "&"), 0, start):
        return False
    return compiled(_ABOUT_LOOKUPS).search(text, max(0, start - _NEAR), end + _NEAR) is not None


def _ends_a_message(word: str) -> bool:
    """Whether this is the last word of a message and the fields after it, as in `token issued,5f2a9c0b,200`."""
    last_word = compiled(r"""([a-z]{4,16})\\?["']?[,;|]""").match(word)
    return last_word is not None and is_natural(last_word[1])


def _if(is_secret: object, value: Stretch) -> list[Stretch]:
    """What a tie has found: its value if that is a secret, or else nothing."""
    if is_secret:
        return [value]
    return []


class _Name:
    """One secret-like name in `text`. Each of its ties gives the stretches that hold secrets, if it applies."""

    def __init__(self, text: str, start: int, end: int, kind: str, budget: Budget) -> None:
        self.budget = budget
        self.text = text
        self.start = start
        self.end = end
        self.kind = kind
        self.name = text[start:end]
        self.before = text[max(0, start - 100) : start]
        self.left = self.before.rpartition("\n")[2]  # What its line has before it.

    def values(self, tables: Tables) -> list[Stretch]:
        if self._is_plain_setting():
            self.budget.spend(Cost.GLANCE)
            return nearby.find(self.text, self.start, self.end, self.kind, self.budget)
        self.budget.spend(Cost.SEARCH)
        found = self._after_sign() or self._in_call() or self._in_element() or self._in_other_field()
        found = found or tables.secrets_under(self.start, self.end, self.kind)
        if found or self._is_piece_of_something_random():
            return found
        return (
            self._after_gap()
            or self._in_next_item()
            or nearby.find(self.text, self.start, self.end, self.kind, self.budget)
        )

    def _is_piece_of_something_random(self) -> bool:
        """Base64 spells `pw` or `key` now and then."""
        if compiled(r"[A-Z]+(?:_[A-Z]+)+").fullmatch(self.name):
            return False
        return self.left.endswith("+") or not is_natural(self.name)

    def _is_plain_setting(self) -> bool:
        """Whether this is like `key: "id"` or `tokens=512`, of which logs and minified code have thousands."""
        if self.kind != MAYBE or verdicts.may_have_short_secret(self.name):
            return False
        return compiled(_SHORT_VALUE).match(self.text, self.end) is not None

    def _after_sign(self) -> list[Stretch]:
        """Such as `TOKEN=x`. How the value begins says which syntax it has."""
        text = self.text
        sign = compiled(_SIGN).match(text, self.end)
        if sign is None:
            return []
        at = sign.end()
        if "authorization" in self.name.lower() and (scheme := compiled(_SCHEME).match(text, at, at + _NEAR)):
            return self._after_scheme(scheme.end())
        if self.left.endswith("${") and (default := compiled(r"[-=]?([^}\s]{1,256})\}").match(text, at)):
            return _if(verdicts.by_looks(self.kind, self.name, default[1]), default.span(1))
        if self._closes_string(at):  # As in `input("Password: ")`.
            return []
        wrapped = compiled(_BEFORE_STRING).match(text, at)
        if wrapped and (quoted := self._quoted(wrapped.end())):
            return _if(verdicts.by_looks(self.kind, self.name, self._read(quoted)), quoted)
        if quoted := self._quoted(at):
            is_data = bool(sign["closed"]) or ":" in sign["sign"].replace(":=", "")
            return self._strings(quoted, is_data=is_data)
        if listed := compiled(r"""\[\s{0,64}\\?["'][^\]]{0,2000}""").match(text, at):
            return self._list(listed.span(), is_name_quoted=bool(sign["closed"]))
        if ":" in sign["sign"] and (items := compiled(_LIST_BELOW).match(text, at, at + _LONGEST_VALUE)):
            return self._items_below(items.span())
        if ":" in sign["sign"] and (block := compiled(_BLOCK).match(text, at, at + _LONGEST_VALUE)):
            return self._block(block[1], block.span(2), is_marked=text[at] in "|>")
        if sign["closed"] and (plain := compiled(_JSON_WITHOUT_QUOTES).match(text, at)):
            scalar = plain[1]
            is_secret = scalar and verdicts.as_bare(
                self.kind, self.name, scalar, is_setting=False, is_config_line=False
            )
            return _if(is_secret, plain.span(1))
        return self._bare(at, sign["sign"])

    def _strings(self, first: Stretch, *, is_data: bool) -> list[Stretch]:
        """The string after a sign. Terraform's plan shows a change as two: `"old" -> "new"`."""
        strings = [first]
        if self.text.startswith('" -> "', first[1]) and (new := self._quoted(first[1] + len('" -> '))):
            strings.append(new)
        is_secret = verdicts.as_constant
        if is_data:
            is_secret = verdicts.as_data
        return [string for string in strings if is_secret(self.kind, self.name, self._read(string))]

    def _list(self, brackets: Stretch, *, is_name_quoted: bool) -> list[Stretch]:
        """Such as `"api_keys": ["x", "y"]`."""
        items = compiled(r"""["']([^"'\s,\\]+)\\?["']""").finditer(self.text, *brackets)
        are_keys = is_name_quoted and self.kind != MAYBE and self.name.lower().endswith(("keys", "passwords"))
        return [item.span(1) for item in items if are_keys or is_random(item[1])]

    def _after_scheme(self, at: int) -> list[Stretch]:
        """Such as `Authorization: Bearer x`."""
        value = compiled(_CREDENTIALS).match(self.text, at, at + _LONGEST_VALUE)
        if value is None or is_stand_in(value[0].rstrip(",.")) or (value[0].isalpha() and is_natural(value[0])):
            return []
        return [value.span()]

    def _block(self, indent: str, lines: Stretch, is_marked: bool) -> list[Stretch]:
        """YAML's value on the lines below. Without a mark, those may as well be a mapping or a list."""
        if len(indent) <= len(self.left):
            return []
        start = lines[0] + len(indent)
        value = self.text[start : lines[1]].rstrip()
        self.budget.spend(Cost.JUDGEMENT * (1 + value.count("\n")))
        if is_marked and verdicts.as_data(self.kind, self.name, value.split("\n")[0]):
            return [(start, start + len(value))]
        return self._items_below(lines)

    def _items_below(self, lines: Stretch) -> list[Stretch]:
        """The secrets among the lines that are one word each, such as the values of a header in a recorded request."""
        found = []
        for item in compiled(_ONE_WORD_LINE).finditer(self.text, *lines):
            self.budget.spend(Cost.JUDGEMENT)
            value = self._read(item.span(1))
            looks_secret = is_random(value) or (self.kind == PASSWORD and is_made_up(value))
            if looks_secret and verdicts.as_data(self.kind, self.name, value):
                found.append(item.span(1))
        return found

    def _bare(self, at: int, sign: str) -> list[Stretch]:
        """A value with no quotes. The rest of its line tells a setting from code or prose."""
        line_start = compiled(_LINE_START).fullmatch(self.left)
        word = self._word(at, takes_any_symbol=line_start is not None)
        value = self._read(word)
        rest = self.text[word[1] : word[1] + _NEAR].partition("\n")[0]
        is_tag = compiled(r"![A-Za-z]+ .*").fullmatch(value + rest)  # As in `!Ref DbPassword`.
        is_cookie = self.name.lower().endswith("cookie") and "=" in value[:-2]  # `places` keeps the cookie's name.
        if is_tag or is_cookie or (rest and value[:1] in "$<{(" and is_stand_in((value + rest).strip())):
            return []
        if line_start and self.kind == PASSWORD and (length := verdicts.passphrase_length(value + rest)):
            return [(at, at + length)]
        is_option = self.name.isupper() or self.name.startswith("-") or self.left.endswith(("?", "&", ";"))
        is_option |= compiled(r"\w=[^\s,(]+ \Z").search(self.left) is not None  # As in logfmt.
        is_last = compiled(r"""\s*(?:$| #|\\[nr]|["'])""").match(rest) is not None
        is_code_line = line_start is not None and ":" not in sign and (line_start[1] or self.name.startswith("self."))
        is_config_line = line_start is not None and is_last and not is_code_line
        is_secret = verdicts.as_bare(
            self.kind, self.name, value, is_setting=sign == "=" and is_option, is_config_line=is_config_line
        )
        return _if(is_secret, word)

    def _in_call(self) -> list[Stretch]:
        """Such as `setPassword("x")`, `define('DB_PASSWORD', 'x')` or `env.TOKEN || "x"`."""
        call = compiled(_CALL).match(self.text, self.end)
        if call and (quoted := self._quoted(call.end())):
            return _if(verdicts.by_looks(self.kind, self.name, self._read(quoted)), quoted)
        return []

    def _in_element(self) -> list[Stretch]:
        """Such as `<password>x</password>`."""
        element = compiled(r"</key>\s{0,32}<string>([^<]{1,2000})").match(self.text, self.end)  # In a plist.
        if element is None and compiled(_TAG).search(self.left):
            element = compiled(_ELEMENT).match(self.text, self.end)
        if element is None:
            return []
        return _if(verdicts.as_data(self.kind, self.name, element[1]), element.span(1))

    def _in_other_field(self) -> list[Stretch]:
        """The name is itself the value of a field such as `name`, and a field such as `value` is in the same item."""
        text = self.text
        opens_object = compiled(r"""["']?(?::| =)? \{""").match(text, self.end)
        if not (opens_object or compiled(_NAME_FIELD).search(self.before)):
            return []
        item_end = self.end + _NEAR
        if next_item := compiled(_NEXT_ITEM).search(text, self.end, item_end):
            item_end = next_item.start()
        field = compiled(_VALUE_FIELD).search(text, self.end, item_end)
        item_start = max(self.before.rfind(mark) for mark in ("{", "- ", "<"))
        if field is None and item_start >= 0:
            field = compiled(_VALUE_FIELD).search(text, self.start - len(self.before) + item_start, self.start)
        if field is None:
            return []
        quoted = self._quoted(field.end())
        value = quoted or self._word(field.end(), takes_any_symbol=not field[0].endswith(">"))
        is_secret = verdicts.as_data(self.kind, self.name, self._read(value))
        return _if(is_secret and (quoted is not None or not is_code(self._read(value))), value)

    def _in_next_item(self) -> list[Stretch]:
        """The name is an item of a list, such as a command's arguments or a reply of Redis, and so is its value."""
        item = compiled(_NEXT_LINE_ITEM).match(self.text, self.end)
        if item is None:
            return []
        value = self._quoted(item.end()) or self._word(item.end(), takes_any_symbol=True)
        word = self._read(value)
        if self.name.startswith("-") and self.kind != MAYBE:
            return _if(verdicts.as_argument(self.kind, self.name, word), value)
        is_secret = (is_random(word) and not has_words(word)) or (self.kind == PASSWORD and is_chosen(word))
        return _if(is_secret and self.kind != MAYBE, value)

    def _after_gap(self) -> list[Stretch]:
        """Such as `--password x`, or `the token for staging is x`."""
        if not self.left and (row := compiled(r",([^\s,]{6,200})\r?(?:\n|\Z)").match(self.text, self.end)):  # In CSV.
            return _if(verdicts.by_looks(self.kind, self.name, row[1]), row.span(1))
        for tie in _GAP, _REMARK:
            gap = compiled(tie).match(self.text, self.end)
            if gap is None:
                continue
            quoted = self._quoted(gap.end())
            value = quoted or self._word(gap.end(), takes_any_symbol=True)
            is_directive = not self.left and self.name in _DIRECTIVES and tie is _GAP
            is_option = self.text.startswith("--", value[0])  # As in Kickstart's `rootpw --plaintext x`.
            if is_directive and not is_option and not is_stand_in(self._read(value)):
                return [value]
            if self._is_secret_after(gap[0], tie is _GAP, self._read(value), is_quoted=quoted is not None):
                return [value]
        return []

    def _is_secret_after(self, gap: str, is_adjacent: bool, value: str, is_quoted: bool) -> bool:
        is_flag = is_adjacent and self.name.startswith("-") and self.kind != MAYBE
        if is_quoted and (is_flag or (is_adjacent and self.name == "PASSWORD")):  # The second is SQL.
            return verdicts.as_data(self.kind, self.name, value)
        if is_quoted and is_adjacent and self.kind == PASSWORD and compiled(_DEFINES).search(self.left):
            return verdicts.as_constant(self.kind, self.name, value)
        begins_line = not self.left.strip()
        if is_quoted and is_adjacent and begins_line and verdicts.by_looks(self.kind, self.name, value):  # Gradle.
            return not verdicts.is_dotted_name(value)
        if is_flag:
            return verdicts.as_argument(self.kind, self.name, value)
        if not is_quoted:
            value = value.rstrip(".,")
        if not is_quoted and _ends_a_message(value):
            return False
        if is_technical(value) or compiled(r'[A-Za-z-]{3,}[=:]"|\[[a-z]{3,}=').match(
            value
        ):  # The second is the next attribute.
            return False
        if is_adjacent and is_chosen(value) and (self.name.isupper() or not value.replace("-", "").isalpha()):
            return self.kind != MAYBE or self.name.isupper() or self.name == "key"  # As FTP's PASS, or a router's key.
        if self.kind == PASSWORD and (is_adjacent or not is_natural(value)):
            is_id = is_hash(value) and not (is_adjacent and len(value) >= 32 and "-" not in value)
            is_other = is_id or is_identifier(value)
            return is_chosen(value) or (is_made_up(value) and not is_other)
        is_aligned = is_adjacent and (len(gap) > 1 or "_" in self.name)
        is_telling = is_aligned or (self.kind != MAYBE and not is_hash(value))
        is_telling |= self.kind != MAYBE and is_adjacent and "-" not in value  # Hex, but not a UUID.
        return is_telling and is_random(value) and not is_code(value) and not is_identifier(value)

    def _read(self, value: Stretch) -> str:
        """As much of a value as is judged. That takes longer for a long one."""
        start, end = value
        length = min(end - start, _NEAR)
        self.budget.spend(max(0, length - _USUAL_VALUE))
        return self.text[start : start + length]

    def _closes_string(self, at: int) -> bool:
        quote = compiled(r"""(["'])(?:[)+,; ]|$)""").match(self.text, at)
        return quote is not None and (self.left + self.text[self.start : at]).count(quote[1]) % 2 == 1

    def _quoted(self, at: int) -> Stretch | None:
        """What the string that opens at `at` holds, if one does."""
        string = compiled(_QUOTED).match(self.text, at, at + _LONGEST_VALUE)
        if string is None:
            return None
        return string.span(string.lastindex or 0)

    def _word(self, at: int, takes_any_symbol: bool) -> Stretch:
        """Up to the next space, or to where the syntax around the name ends it."""
        ends = [r"\s", _END_OF_JSON_STRING]
        if self.text[at - 1] == "=":  # As in a connection string.
            ends += [r";(?=[A-Z][a-z]{3,}(?: ?[A-Za-z]+)?=)"]
        if not takes_any_symbol:
            ends += [r"</[a-z]{2}", r"[,&;](?=[a-z_.]{4,32}=)"]
            if "\\" in self.left or self.left.count('"') % 2:  # In a string, a line ends with an escape.
                ends.append(r"\\[nr]")
            open_quotes = [quote for quote in "\"'" if self.left.count(quote) % 2]
            ends += [rf"\\?{quote}(?![^\s,;)\]}}])" for quote in open_quotes]
            if self.left.endswith(("?", "&", "&amp;")):  # In a URL's query.
                ends.append("&")
        end_of_word = compiled("|".join(ends))
        # A glance finds the end of most. Reading on only where there is none keeps `token=token=...` linear.
        reach = at + _NEAR
        end = end_of_word.search(self.text, at, reach)
        if end is None and not is_natural(self.text[at:reach]):
            reach = at + _LONGEST_VALUE
            end = end_of_word.search(self.text, at, reach)
        if end is None:
            return at, min(len(self.text), reach)
        return at, end.start()
