"""Passwords that have no secret-like name beside them. Only their looks tell, or a word about logging in.

./flash.sh lamp-3 Copper2022!
ftpsync --login ann Tang0_lisbon7
mqtt.connect("lamp-3", "ann", "x7Kp2Lm9Qz4R")
"""

from __future__ import annotations

from collections.abc import Iterator

from .budget import Budget, Cost
from .names import names_no_secret
from .values import compiled, has_words, is_chosen, is_natural, is_random, is_technical

# "User" and "connect" are everywhere in prose and code, so they count only as a flag, a command or a call.
_LOGIN_WORDS = (
    *("login", "logon", "log in", "sign in", "signin", "wifi", "ssid"),
    *("-user", " -u ", "\nuser ", "connect(", "connection(", "conn=", "conn = "),
)
# Each password that is `_UNMISTAKABLE` has one of these in it.
_MARKS = (
    *(digit + symbol for digit in "0123456789" for symbol in "!#$"),
    *(symbol + number for symbol in "@#!" for number in ("19", "20", "123")),
    *("p@ss", "ssw0rd"),
)
TRIGGERS = (*_LOGIN_WORDS, *_MARKS)

# Hardly anything but a password is written so, wherever it stands.
_UNMISTAKABLE = r"""(?x)
    (?<=[ \t"'`=:,(>/])                                     # A line begins with a prompt such as `Router01#`.
    (?: [A-Za-z][a-z0134]{2,14} (?:[-_.]?[A-Z][a-z0134]{2,14}){0,2} (?<=[a-z])
        [-_]? (?!16|32|64|128|256|512) \d{2,4} (?:[!\#]{1,2}|(?<=\d{4})\$)    # Copper2022!, but not GraphQL's Float64!
      | [A-Z][a-z0134]{2,14} (?:[A-Z][a-z0134]{2,14}){0,2}
        [@\#!] (?:19\d\d|20\d\d|1234?5?) !?                                   # Copper@2022
      | [Pp] (?:@ssw[o0]|assw0) rd [\d!\#$]{1,6}                              # P@ssw0rd1
    )
    (?![^\s"'`,;)<@\\])
"""
_REACH = 120
_IN_WORDS = b"abcdefghijklmnopqrstuvwxyz-_!#@$%*"
_CLASSES = bytes.maketrans(_IN_WORDS + b"123456789", b"a" * len(_IN_WORDS) + b"0" * 9)  # `key_42 x` to `aaaa00 a`.
_ARGUMENT = r"""(?P<quote>["'`]?)(?P<word>[^\s"'`,;()=]{8,40})(?P=quote)(?![^\s,;)])"""
# What stands before a password: the user's name or a short flag, and then a gap.
_AFTER_USER = r"""(?:["'`], ?|[\s=](?P<user>["'`]?[\w.@\\-]{2,64}["'`]?)(?: | / ))\Z"""
_BEFORE_A_NAME = r"(?i)-*(?:as|for|from|to|on|in|of|at|by|is|the|and|with|user(?:name)?|login|host|[uUhHdDS]|class|new)"


def find(text: str, lowered: str, present: set[str], budget: Budget) -> Iterator[tuple[int, int]]:
    """`present` has the `TRIGGERS` that are in the text."""
    if not present.isdisjoint(_MARKS):
        for password in compiled(_UNMISTAKABLE).finditer(text):
            budget.spend(Cost.JUDGEMENT)
            if not is_technical(password[0]):
                yield password.span()
    if login_words := present.intersection(_LOGIN_WORDS):
        for start, end in _logins(lowered, login_words, budget):
            yield from _after_user(text, start, end, budget)


def _logins(lowered: str, login_words: set[str], budget: Budget) -> Iterator[tuple[int, int]]:
    """The rest of each line from a login word on, if a digit touches a word there. Ordinary text has few."""
    classes = lowered.encode().translate(_CLASSES)
    if not _has_digit_by_word(classes):
        return
    for login_word in login_words:
        start = lowered.find(login_word)
        while start >= 0:
            budget.spend(Cost.WORD)
            end = lowered.find("\n", start + len(login_word), start + _REACH)
            if end < 0:
                end = start + _REACH
            if _has_digit_by_word(classes[start:end]):
                yield start, end
            start = lowered.find(login_word, end)


def _has_digit_by_word(classes: bytes) -> bool:
    return b"aa0" in classes or b"0aa" in classes


def _after_user(text: str, start: int, end: int, budget: Budget) -> Iterator[tuple[int, int]]:
    """The passwords that follow a user's name on this part of a line."""
    budget.spend(Cost.GLANCE)
    for argument in compiled(rf"(?<=[ ,]){_ARGUMENT}").finditer(text, start, end):
        budget.spend(Cost.WORD)
        word = argument["word"]
        if word.isalpha() or word in (word.lower(), word.upper()):
            continue
        budget.spend(Cost.JUDGEMENT)
        before = compiled(_AFTER_USER).search(text, start, argument.start())
        if before is None or _introduces_another_thing(before["user"] or ""):
            continue
        is_in_call = before["user"] is None and compiled("[(=]").search(text, start, argument.start()) is not None
        is_second_argument = compiled(r"(?i)log[io]n \S+ ").fullmatch(text, start, argument.start()) is not None
        if _is_chosen_with_care(word) or ((is_in_call or is_second_argument) and _is_generated(word)):
            yield argument.span("word")


def _introduces_another_thing(word: str) -> bool:
    """Whether what follows this word is a user, a host or an id, as after `as` or `--request-id`."""
    is_label = word.startswith("-") or word.isalpha()
    return compiled(_BEFORE_A_NAME).fullmatch(word) is not None or (is_label and names_no_secret(word))


def _is_chosen_with_care(word: str) -> bool:
    """Whether this has more than a word and a number, which a class or a host may have too."""
    has_more = compiled(r"[!#@$%*]|[a-z][0134][a-z]|[A-Z][0134][a-z]|[a-z][0134][-_]|(?:19|20)\d\d\Z").search(word)
    return has_more is not None and is_chosen(word)


def _is_generated(word: str) -> bool:
    return word.isalnum() and is_random(word, shortest=12) and not is_natural(word) and not has_words(word)
