"""Tokens that can be told by their shape, with no name beside them.

Most are a vendor's prefix and a random body. `vendors` has the prefixes that they document. One that is not there is
still caught if its body is long and of mixed case, or its prefix has a word such as `key`, unless that prefix is known
to mark an id or a digest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from ..._compiled import finder_of
from . import vendors
from .budget import Budget, Cost
from .names import names_no_secret
from .values import compiled, has_words, is_natural, is_random, word_set

_PREFIXES = tuple(" ".join(vendors.PREFIXES.values()).split())
# Unlisted prefixes that mark an id or a digest.
_IDS = word_set("""
    sha sha1 sha256 sha384 sha512 md5 h1 blake2b pk pub public id msg msgbatch toolu srvtoolu mcptoolu tooluse call
    req resp chatcmpl cmpl rs fc file run thread asst batch ses prt cs price user org trace span ssh cache chunk
""")
# Words of an unlisted prefix that speak for a secret.
_HINTS = word_set("""
    key apikey api token tok tkn secret sec sk pat auth access live prod priv private
""")

# A token starts where a word does, or after an escape such as the `\n` of JSON text or a colour code.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9\[]m))"
_ANY_SHAPE = rf"{_START}(?:{'|'.join(vendors.SHAPES.values())})"
_PART = rf"{_START}(?=[A-Za-z1].{{15}})"
_BODY = r"[\w+/=-]{16,}(?:\.[\w+/=-]{6,})*|[\w-]{2,15}(?:\.[\w-]{6,})+"
_UNLISTED = r"""(?x)
    (?: (?<![\w/.\\-]) | (?<=\\n) )
    ( (?:[A-Za-z][A-Za-z0-9]{0,11}[_-]){1,3}? )    # The prefix: acme_live_
    ( [A-Za-z0-9]{20,}[\w-]* )                     # The body.
    (?!\.\w|[/\w=+-])                              # Not a file's name, nor a piece of base64.
"""
_VARIABLE = r"([A-Z][A-Z0-9_]{2,64})=([A-Za-z0-9]{24,128})\Z"  # A key is likely there, whatever its name.
_AWS_SECRET = r"(?m)^[A-Za-z0-9][A-Za-z0-9+/]{39}$"
_WORD_BYTES = b"_-.+/=~:$"


def _byte_table(classes: dict[str, bytes]) -> bytes:
    """A table for `bytes.translate` that turns each byte into the mark of its class, and all others into spaces."""
    table = bytearray(b" " * 256)
    for mark, members in classes.items():
        for byte in members:
            table[byte] = ord(mark)
    return bytes(table)


_DIGITS = b"0123456789"
_LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_MASK = _byte_table({"0": _DIGITS, "a": _LETTERS, "-": _WORD_BYTES})  # `key_42 x` becomes `aaa-00 a`.
_WORDS = _byte_table({"w": b"0a-"})  # That becomes `wwwwww w`.
_RUNS = _byte_table({"w": _DIGITS + _LETTERS})  # `key_42 x` becomes `www ww w`.
_LOWER_CASE_NAME = b"abcdefghijklmnopqrstuvwxyz" + _WORD_BYTES
_SHORTEST = 15
_BY_START: dict[str, list[str]] = {}
for _prefix in _PREFIXES:
    _BY_START.setdefault(_prefix[:3], []).append(_prefix)


def find(text: str, ascii_: bytes, budget: Budget) -> Iterator[tuple[int, int]]:
    """The tokens in `text`. `ascii_` is the same with one byte for each character."""
    for start, end in _candidates(ascii_):
        budget.spend(max(Cost.GLANCE, (end - start) // 3))
        word = ascii_[start:end]
        has_long_run = b"w" * 20 in word.translate(_RUNS)
        if _prefix_finder()(text[start:end]):
            yield from _listed(text, start, end, budget)
        if has_long_run or word.translate(None, _LOWER_CASE_NAME):
            yield from (shape.span() for shape in compiled(_ANY_SHAPE).finditer(text, start, end))
        if has_long_run:
            budget.spend(Cost.JUDGEMENT)
            yield from _unlisted(text, start, end)
        if len(word) == 40 and compiled(_AWS_SECRET).match(text, start, end + 1) and _is_mixed(text[start:end]):
            yield start, end


def _candidates(ascii_: bytes) -> Iterator[tuple[int, int]]:
    """The words that are long and have a digit or a long run of letters, or are very long. Code has few."""
    mask = ascii_.translate(_MASK)
    words = mask.translate(_WORDS) + b" "
    end = 0
    while (start := words.find(b"w" * _SHORTEST, end)) >= 0:
        end = words.find(b" ", start)
        word = mask[start:end]
        if b"0" in word or b"a" * 20 in word or len(word) >= 25:
            yield start, end


@functools.cache
def _prefix_finder() -> Callable[[str], set[str]]:
    return finder_of(_PREFIXES)


def _listed(text: str, start: int, end: int, budget: Budget) -> Iterator[tuple[int, int]]:
    """The tokens in one word that begin with a vendor's prefix."""
    done = start
    for part in compiled(_PART).finditer(text, start, end):
        at = part.start()
        if at < done:
            continue
        for prefix in _BY_START.get(text[at : at + 3], ()):
            budget.spend(Cost.JUDGEMENT)
            if not text.startswith(prefix, at):
                continue
            # A glance decides, and only a token is read to its end. That keeps `sk-sk-sk-...` linear.
            glance = compiled(_BODY).match(text, at + len(prefix), min(end, at + 120))
            if glance and _is_body(glance[0], prefix):
                body = compiled(_BODY).match(text, at + len(prefix), end) or glance
                done = body.end()
                yield at, done
                break


def _unlisted(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The tokens in one word whose prefix we do not know, or that are the random value of a variable."""
    for token in compiled(_UNLISTED).finditer(text, start, end):
        words_of_prefix = token[1].lower().replace("-", "_").split("_")[:-1]
        if _is_token(words_of_prefix, body=token[2]):
            yield token.span()
    variable = compiled(_VARIABLE).match(text, start, end)
    if variable and not names_no_secret(variable[1]) and _is_mixed(variable[2]) and not has_words(variable[2]):
        yield variable.span(2)


def _is_body(body: str, prefix: str) -> bool:
    """The shorter a prefix is, the likelier it is to begin something else."""
    if compiled(r"[\w-]{0,12}[xX0_-]{12,}").fullmatch(body):  # A placeholder.
        return False
    if prefix == "sk_" and body.count("_") > 1 and compiled(r"_[a-z]{2,}\Z").search(body):  # OpenSSL's functions.
        return False
    if len(prefix) > 4 or prefix in ("sk-", "AIza") or prefix.startswith("gh"):
        has_many_capitals = len(compiled("[A-Z]+[^A-Z]").findall(body)) * 5 >= len(body)
        return len(body) >= 16 and (not is_natural(body) or has_many_capitals or is_random(body.rpartition("-")[2]))
    return len(body) >= 20 and is_random(body.replace("-", "").replace("_", "").replace(".", ""))


def _is_token(prefix: list[str], body: str) -> bool:
    if prefix[0] in _IDS or prefix[-1] in _IDS or not is_random(body):
        return False
    signs = [not _HINTS.isdisjoint(prefix), len(body) >= 32, _is_mixed(body)]
    return sum(signs) >= 2


def _is_mixed(text: str) -> bool:
    return text not in (text.lower(), text.upper()) and not is_natural(text)
