"""Whether a value is a secret, given its name and how firmly the syntax ties the two."""

from __future__ import annotations

from .names import MAYBE, PASSWORD, SECRET, kind_of
from .values import (
    PROSE,
    compiled,
    has_words,
    is_chosen,
    is_code,
    is_hash,
    is_identifier,
    is_made_up,
    is_natural,
    is_random,
    is_scrambled,
    is_stand_in,
)

_CACHE_KEY = r"[A-Za-z]{4}.{0,80}[-_/:][0-9a-f]{32}"
_KIND_AND_ID = r"""(?x)
    (?!key|api|sec|tok|live|test|prod)
    (?: [a-z]{3,16} [_:/-] [0-9a-f]{8,31}    # field_11ee3fdd2078d
      | [a-z]{4,16} [:/] [\w./:-]+           # uploads/5bace575/Mfn9vL, user:5bace575
    )
"""
_ATTRIBUTES = r"[A-Za-z]{4,16}=[\w-]{1,16}[,;][A-Za-z]{2,16}="  # As in `METHOD=AES-128,URI=`.
_ID_OF_AN_OBJECT = r"(?:cs|pk|pub|ses|req|evt|msg|usr|org|acct)_"
_PACKAGE = r"[A-Z][A-Za-z]+[A-Z][A-Za-z]+|[a-z]{2,}(?:-[a-z]+)+"
_IDENTIFIER = r".*[_.].*|[A-Z][a-z]+(?:[A-Z][a-z]+)*|[a-z]+(?:[A-Z][a-z]+)+"


def hides(name: str, value: object) -> bool:
    """Whether `value`, under this key of a mapping, is taken for a credential."""
    kind = kind_of(name[-128:])
    if isinstance(value, str):
        return kind is not None and as_data(kind, name, value)
    if kind in (None, MAYBE) or isinstance(value, bool):  # Switches and empty values say something, and hide nothing.
        return False
    return isinstance(value, int) or (hasattr(value, "__len__") and len(value) > 0)


def holds_secret(variable: str, value: str) -> bool:
    """Whether the value of an environment variable or a header is a credential. There, even a plain phrase is."""
    kind = kind_of(variable[-128:])
    if kind == MAYBE and not variable.endswith("_KEY"):
        return is_random(value)
    return kind is not None and not value.startswith("$")


def as_data(kind: str, name: str, value: str) -> bool:
    """For a value that is plainly data, as one in quotes is."""
    if kind == MAYBE:
        is_made_up_key = name.endswith("_KEY") and is_made_up(value) and not is_dotted_name(value)
        is_key = is_random(value) and not has_words(value) and not is_identifier(value)
        return (is_key or is_made_up_key or _is_short_secret(name, value)) and not _is_id(name, value)
    if kind == SECRET and _is_name_of_a_thing(name, value):
        return False
    if is_stand_in(value) or _is_label(kind, name, value):
        return False
    words = value[:256].lower().split()
    if kind == PASSWORD and passphrase_length(value):
        return True
    if len(words) < 2:
        return kind == PASSWORD or not (name == "token" and (is_dotted_name(value) or _is_plain_word(value)))
    if value.isascii() and not is_natural(value):
        return True
    is_sentence = sum(word in PROSE for word in words) > 1 or not value.isascii() or any(map(_names_a_secret, words))
    is_caption = len(words) > 2 and value == value.capitalize() and "".join(words).isalpha()
    return kind == PASSWORD and not (is_sentence or is_caption)


def as_constant(kind: str, name: str, value: str) -> bool:
    """For a string in code, where `token = "comma"` is as likely as a credential."""
    is_common_name = not name.isupper() or name.endswith("TOKEN")
    is_plain = kind == SECRET and is_common_name and (len(value) < 6 or is_natural(value)) and not is_made_up(value)
    return not is_plain and as_data(kind, name, value)


def by_looks(kind: str, name: str, value: str) -> bool:
    """For a tie that proves little, so that the value itself must look like a credential."""
    if kind == MAYBE:
        return as_data(kind, name, value) and not is_code(value)
    return is_made_up(value) and not _is_echo(kind, value)


def as_bare(kind: str, name: str, value: str, *, is_setting: bool, is_config_line: bool) -> bool:
    """For a value with no quotes, which may as well be code, a type or prose.

    `is_setting`: it has the form of a variable, flag or query. `is_config_line`: the two are all of their line.
    """
    if kind == MAYBE:
        return by_looks(kind, name, value.rstrip(",;"))
    is_same_name = value == name.rpartition(".")[2]  # As in `self.token2 = token2`.
    is_echo = _is_echo(kind, value)
    if is_setting and name.isupper():
        is_echo = _is_label(kind, name, value)
    if is_stand_in(value) or is_stand_in(value.rstrip(",;.)")) or is_same_name or is_echo:
        return False
    if is_code(value) or (value[-1] in ",)}" and compiled(r"[a-z_]+\d?[,)}]+").fullmatch(value)):
        return False
    if value.isdecimal():
        is_pin = kind == PASSWORD and len(value) >= 4
        return is_pin or len(value) >= 10
    if kind == SECRET and not name.isupper() and is_dotted_name(value):
        return False
    if is_setting or is_made_up(value) or (len(value) >= 6 and not is_natural(value)):
        return True
    is_plain_word = not compiled(_IDENTIFIER).fullmatch(value)
    return is_config_line and is_plain_word and (kind == PASSWORD or name.isupper())


def as_argument(kind: str, name: str, value: str) -> bool:
    """For the word after a flag, which in help text is a metavariable or prose."""
    if is_scrambled(value):
        return True
    if len(value) < 4 or is_stand_in(value) or (is_natural(value) and (value.startswith("-") or value.isupper())):
        return False
    if kind == SECRET and (compiled(r"[a-z]+=[^=].*").fullmatch(value) or is_dotted_name(value)):
        return False
    if is_natural(value) and value.rstrip(".,").isalpha():
        return kind == PASSWORD and value.lower().rstrip(".,") not in PROSE | {"option", "flag", "argument"}
    return as_data(kind, name, value)


def passphrase_length(line: str) -> int:
    """The length of the passphrase that `line` is, or 0 if it reads as a sentence."""
    phrase = compiled(r"[a-z]+(?: [a-z]+){2,23}(?=\s*$)").match(line)
    if phrase is None:
        return 0
    words = phrase[0].split()
    if PROSE.intersection(words) or any(map(_names_a_secret, words)):
        return 0
    return phrase.end()


def may_have_short_secret(name: str) -> bool:
    """Whether this name of the kind MAYBE can have a secret that is shorter than a generated key."""
    return name.endswith("_KEY") or name.lower().endswith(("salt", "pin", "auth", "creds"))


def _is_id(name: str, value: str) -> bool:
    """Whether a random value under a name of the kind MAYBE only identifies something."""
    is_uuid = "-" in value and is_hash(value)
    if compiled(_ATTRIBUTES).match(value) or compiled(_ID_OF_AN_OBJECT).match(value):
        return True
    if name.lower() == "key":
        is_cache_key = compiled(_CACHE_KEY).search(value[:256]) is not None
        return is_uuid or is_cache_key or compiled(_KIND_AND_ID).fullmatch(value) is not None
    if name.lower().endswith(("key", "pat")):
        return False
    is_package = compiled(_PACKAGE).fullmatch(name) is not None
    return is_uuid or (is_package and is_hash(value))  # As in a lock file's `FirebaseAuth: 5d28...`.


def _is_name_of_a_thing(name: str, value: str) -> bool:
    """Such as `"rewardToken": "boss_token_gold"`. Under `jwt_secret`, the same words would be a weak secret."""
    has_other_meanings = name == "secret" or name.endswith(("token", "Token", "redentials", "redential"))
    return has_other_meanings and "-" not in value and is_dotted_name(value)


def _is_short_secret(name: str, value: str) -> bool:
    """Such as `BASIC_AUTH=ann:Summer2024`, or `ADMIN_PIN=4821`."""
    if name.lower().endswith("salt"):
        return is_random(value.replace("/", "+"), shortest=8)  # In base64, a slash divides nothing.
    if name.lower().endswith("pin"):
        return value.isdecimal() and 4 <= len(value) <= 8
    if not name.lower().endswith(("auth", "creds")):
        return False
    if login := compiled(r"[\w.@-]{1,64}[:/]([^\s/]{6,64})").fullmatch(value):
        return is_made_up(login[1])
    return is_chosen(value) and not is_dotted_name(value)


def _is_echo(kind: str, value: str) -> bool:
    """Whether the value only names the secret again, as in `password: Password` or `secret: tls-secret`."""
    if not value.isascii() and value.isalpha():  # A translation.
        return True
    if is_scrambled(value) or not (compiled(r"[^\d]{1,80}").fullmatch(value) and is_natural(value)):
        return False
    if value.isupper() and "_" in value:
        return True
    is_passphrase = kind == PASSWORD and value.islower() and value.replace("-", "").isalpha() and value != "password"
    return not is_passphrase and any(map(_names_a_secret, [value, *compiled(r"[\W_]").split(value)]))


def _is_label(kind: str, name: str, value: str) -> bool:
    """`_is_echo` for data, where `my-secret-key` is a weak secret and no variable."""
    if not compiled(r"[a-z_-]+").fullmatch(value):
        return _is_echo(kind, value)
    return len(value) > 2 and all(word in name.lower() for word in compiled(r"[_-]").split(value))


def _is_plain_word(value: str) -> bool:
    return len(value) > 3 and value.isalpha() and is_natural(value)


def _names_a_secret(word: str) -> bool:
    return (
        kind_of(word) in (PASSWORD, SECRET)
        or compiled(r"(?i)(?:.*[ _.-])?(?:key|auth)|.*(?-i:Key)").fullmatch(word) is not None
    )


def is_dotted_name(value: str) -> bool:
    """Such as `postgres-auth-v2` or `color.background`: the name of something, a stored secret perhaps."""
    parts = compiled(r"[-./:=_]").split(value[:256])
    is_plain = all(compiled(r"[a-z]*|[A-Z]+|[A-Z][a-z]+|[a-z]\d|\d{1,3}").fullmatch(part) for part in parts)
    return len(parts) > 1 and is_plain and (is_natural(value) or "." in value)
