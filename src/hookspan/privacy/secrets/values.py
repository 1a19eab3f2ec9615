"""What a value looks like: random, a stand-in for a secret, or a piece of code.

Names that people write break into few, long, pronounceable words (`getAuthToken`). Random text breaks into many short
ones (`x7Kp2Lm9Qz`). Most judgements here rest on that.
"""

from __future__ import annotations

import functools
import re


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """A pattern, compiled on its first use. The cache of `re` is slower, and the application may empty it."""
    return re.compile(pattern)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_remembered = functools.lru_cache(maxsize=256)  # Several rules ask about the same word, and texts repeat their words.

PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
PROSE = word_set("""
    the a an of to for is are was must should if or and in on with be not your this that it by from as at no when can
    will has have use used please you
""")
_SHORT_WORDS = word_set("""
    api url uri aws rsa aes sha dsa ec otp utf json uuid oidc ldap iam a i x k v s t e n f r b p m c z id db os io
    ui to of in is on or by my as at if do no up ok js ts py fs rb pw pk sk ed psk cfg ctx pwd str cls src dst tmp
    jwt ssl tls ssh sql xml std fmt msg pkg cmd mgr svc kms ssm sts gcp gpg pgp http https html csrf xsrf smtp crypt
    rsp srv cnf fn cb req seq psql mysql pg md pbkdf hs rs gh
""")
_STAND_INS = word_set("""
    your yours here example placeholder replace changeme changeit todo tbd redacted hidden masked
    insert enter paste filtered sensitive removed
""")
_SETTINGS = word_set("""
    include omit same-origin required optional string str bytes int integer number bool boolean any object dict list
    text varchar bearer basic oauth oauth2 jwt enabled disabled default auto always never inherit read write latest
    invalid expired missing empty unset set valid unknown ok failed denied error prompt ask env file secretstr field
    stdin hashed encrypted md5 scram-sha-256 bcrypt argon2 plain change-me change_me none null nil true false yes no
    on off undefined n/a
""")
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# How templates and shells name a secret that is kept elsewhere. Group 1 is the part that must read as a name.
_REFERENCES = (
    r"\$([A-Z_][A-Z0-9_]*|[a-z_][A-Za-z_]*)(?:[/;,:)\"'.\[-].*)?",  # $TOKEN
    r"\$\{\{?\s?([\w.]+).*",  # ${{ secrets.TOKEN }}
    r"\$\(+([a-zA-Z_<][\w<./ -]+).*",  # $(cat token)
    r"`([a-z]+ .+)",  # `cat token`
    r"[#%]?\{[{%]?-?\s?([\w.! |\"'()\[\]/:-]+?)\s?[}%]?\}",  # #{token}
    r"\{\{-?\s?([\w.]{3,})(?:[\s|}(].*)?",  # {{ .Values.token | quote
    r"<%?=?([\w .:/'\[\]\"-]+?)%?>",  # <%= token %>
    r"[\[(]([\w .-]+)[\])]",  # [token]
    r"%\(?(\w+)(?:%|\)s)",  # %TOKEN%
    r"__(\w+)__",  # __TOKEN__
    r"[@:*&]([A-Za-z_-]+)@?",  # @token@
)
# What stands where a secret would, and says nothing.
_BLANK = r"""(?ix)
      [*•\#_.?~-]+ | x{3,} | \W{1,4} | \[\] | \[redacted\].*                   # ****
    | [\w-]{0,16} (?:\*{3,}|x{6,}|\.\.\.|…) [\w*-]{0,6}                        # sk-...abcd
    | [$%]\d | \{\d?\} | (?:\W{0,4}(?:%[sdvr]|\{\}))+\W{0,4}                   # $1, {0}, '%s'
    | \$\{[A-Za-z_]\w*\}.* | \$[A-Z_]{3,} | \$env:\w+ | \$?\{\{                # ${TOKEN}
    | <\|\w{1,32}\|>                                                           # A language model's <|im_start|>.
    | arn:aws\S+ | ENC[\[(].*                                                  # Kept elsewhere, or encrypted.
    | (?:required|nullable)\|.*                                                # Laravel's rules for a field.
    | 0x[0-9a-f]{1,8} | (?:value|val|string|arg|param|item)\d{1,2}(?:[&,;].*)? # 0x1f, value1
"""
_VERSION = r"""(?x)
    [\^~=<>!v ]{0,3} \d{1,4} (?:\.(?:\d{1,6}|[x*])){1,3}    # ^1.2.x
    (?:[-+.]?[a-z]{1,5}[.\d]*)?                             # -beta.1
    (?:[, |]+[\^~=<>!]+[ ]?[\d.]+)*                         # , <2.0
"""
_ELSEWHERE = r"""(?x)
    (?: [a-z][a-z0-9+]{1,15}://                                        # A URL.
      | (?:vault|env|file|ssm|secret|workspace|npm): | projects/       # A store.
      | \.{0,2}/ | ~/ | [A-Z]:\\                                       # A path.
    )
    [\w./\\:#@ -]+
"""
# Pieces of a regular expression. A generated password hardly ever has one.
_PATTERN = r"""(?x)
      \[ [^\]]{0,40} (?:a-z|A-Z|0-9|a-f|\\[wdsx])    # [a-z
    | \(\?: .* \)                                    # (?:x)
    | \\[wds][+*] .* [\\)$]                          # \w+$
    | \[\^ [^\]]{1,12} \][*+]                        # [^x]+
"""
_WHOLE_PATTERN = r"""(?x)
      r?/\^ .* [$*+}]/ [a-z]{0,3} [,;)]*             # /^x+$/i
    | \^[(\[] .* [)\]] [*+]? (?:\{[\d,]+\})? \$      # ^(x)+$
"""
# What a manual has near the word "password".
_TECHNICAL = r"""(?xi)
    \W?
    (?: b64 | base64 | sha-?\d | md5 | utf-?8 | argon2 | [bs]crypt | pbkdf2 | oauth2 | aes-?\d | x509 | ssh2
      | wpa\d | 2fa | pkcs | u?int\d | &lt; | <[a-z]+>
    )
    [\w-]{0,20} \W*
"""
_FORMAT_FIELD = r"[#$]?\{([a-z_]{3,}[\w.]*)(?:\[\w{1,16}\]|\([\w, ]*\))?\}(?:\\n)?[\"')]*"
_LOOKUP = r"\$\{[a-z.]{2,16}:[A-Za-z_/][\w./:-]*\}"  # As in `${env:API_KEY}`.
_PART_OF_A_NAME = r"[A-Z\d]*(?:[A-Z]?[a-z]{2,}(?![a-z])\d*)*[A-Z\d]*|[a-z\d]{1,5}"
_STRING = r"""\"(?:[^"\\]|\\.)*\"|'(?:[^'\\]|\\.)*'"""
_NAME = r"[A-Za-z_]+(?:\d{1,3}[A-Za-z_]*)?"
_OPERAND = rf"[!&*$@(\[{{]{{0,2}}{_NAME}"
_MEMBERS = rf"(?:(?:[?!]?\.|::|->){_NAME})*"
_NOT_IN_CODE = r"""(?x)
      [#^~\\%]                            # Symbols that expressions seldom have.
    | \w[@$&*!?]\w | [)\]}>]\w | \W\.\W   # Others, where no syntax would put them.
    | [@$&|]\W | [?!][^.,;:)] | \{\d | <\w+\.\w+\Z
"""
_AFTER_AN_OPERAND = rf"(?:[(<{{].*|\[(?!=).*|[,;:)\]}}]+|(?:[,;|]{_OPERAND}[(=]?.*))"  # A call, an index or a comma.
_EXPRESSION = rf"{_OPERAND}{_MEMBERS}[?!]?{_AFTER_AN_OPERAND}?"
_CLASS = r"(?:[a-z_][a-z_\d]*\.)*[A-Z]\w{3,}(?:Key|Token|Credentials?|Types?)[,:)\]]*"  # rsa.RSAPrivateKey,
_GENERIC = r"[A-Z][a-z]{2,}[A-Za-z]*<[\w&<>]+>[,;]?"  # Option<String>,
_VARIABLE = r"[a-z]+(?:Password|Token|Secret|Key)\d?[,;)]+"  # newPassword2,
_OPENINGS_OF_CODE = ('[{"', "[{'", "[]byte(", "$self->", "$this->", "&lt;")
# Passwords that people choose.
_WORD_AND_NUMBER = r"""(?x)                                 # Summer#2024!
    (?P<word> [A-Za-z][A-Za-z@$0134.]{3,24}[a-z] )
    (?P<symbol> [#!@$%*]? )
    (?P<number> [1-9]\d{0,3} )
    (?P<last_symbols> [#!@$%*?]{0,2} )
"""
_WORDS_AND_NUMBER = r"""(?x)                                # Tang0_lisbon7, Maple-River-42
    [A-Z][a-z0134@$]{3,11}
    (?: [-_!#&+] [A-Za-z][a-z0134@$]{2,11} ){1,2} (?<=[a-z])
    [-_!#]? \d{1,4} [#!@$%*?]{0,2}
"""
_HYPHENATED_WORDS = r"[a-z]{4,12}(?:-[a-z]{4,12}){2,7}"
_ABOUT_LOGINS = r"(?i)pass|reset|token|user|login|auth|secret|policy"  # With one of these, words are a name.
_NUMBERED_VARIABLE = r"[a-z]+(?:Password|Token|Secret|Key)\d"
_SIZES = ("16", "32", "128", "256", "384", "512")


@_remembered
def is_natural(text: str) -> bool:
    """Whether people could have written this as a name."""
    text = text[:200]
    pieces = compiled(PIECE).findall(text)
    words = [piece.lower() for piece in pieces if not piece.isdecimal()]
    letters = len("".join(words))
    unpronounceable = sum(len(word) for word in words if not _is_word(word))
    numbers = len(pieces) - len(words)
    is_choppy = 2 * numbers > len(words) + 1 or 2.5 * len(pieces) > len(text) + 2
    # A name has an acronym inside it now and then, and random letters have many runs of capitals.
    capitals = compiled(r"(?<=[a-z])[A-Z]{2,}(?![a-z])|(?<![A-Z])[A-Z]{2,}(?=[A-Z][a-z])").findall(text)
    unpronounceable += sum(len(run) for run in capitals if run.lower() not in _SHORT_WORDS)
    return letters > 0 and 5 * unpronounceable <= letters and not is_choppy


def is_random(text: str, shortest: int = 16) -> bool:
    """Whether this could come from a generator of keys: hex, a UUID, base64 and the like."""
    if len(text) < shortest or " " in text or is_stand_in(text):
        return False
    if compiled(rf"(?:0x)?[0-9a-fA-F]+|{_UUID}").fullmatch(text):
        return not text.isdecimal() and len(set(text)) > 4
    longest = max(compiled(r"[-_./:]").split(text[:400]), key=len)
    is_file = "/" in text and _is(r".*\.[a-z]{2,4}|~?(?:/[a-z.]{2,16}){2}/.*", text[:400])
    return len(longest) >= 8 and not is_file and not longest.isdecimal() and not is_natural(text)


def has_words(text: str) -> bool:
    """Whether half of this is words. A name with a random part, such as `cache-linux-5f2a9c0b`, has them."""
    words = compiled(r"[A-Z]?[a-z]{4,}").findall(text[:200])
    return 2 * sum(len(word) for word in words if _is_word(word.lower())) > len(text[:200])


def is_identifier(text: str) -> bool:
    """Whether this begins with a name in code that has too many digits and acronyms to be natural: `d2i_X509_fp(`."""
    name = compiled(r"[!*&(]{0,2}([\w.]{4,100})(?:([(,;]).*)?").fullmatch(text[:200])
    if name is None:
        return False
    parts = compiled(r"[_.]").split(name[1])
    if not all(len(part) < 11 or is_natural(part) or has_words(part) for part in parts):
        return False
    if name[2] == "(" and has_words(name[1]):
        return True
    return "_" in name[1] and all(_is(_PART_OF_A_NAME, part) for part in parts)


def is_scrambled(text: str) -> bool:
    """Whether this has the mix of cases and rare symbols, and the lack of any long word, of a generated password."""
    if len(text) < 10 or " " in text or text in (text.lower(), text.upper()):
        return False
    symbols = set(compiled(r"[^\w.,'\"]").findall(text))
    has_rare_symbols = len(symbols) > 3 or not symbols.isdisjoint("^~#%@|+")
    return has_rare_symbols and not compiled(r"[a-z]{6}|[A-Z]{8}|[A-Za-z][a-z]{3}\b.*[A-Za-z][a-z]{3}\b").search(text)


def is_hash(text: str) -> bool:
    """Whether it has the shape of a commit's id, a digest or a UUID, which stand beside all kinds of words."""
    return _is(rf"[0-9a-f]{{7,12}}|(?:0x)?[0-9a-f]{{40}}|[0-9a-f]{{64}}|(?i:sha\d+[:-].*)|{_UUID}", text)


def is_made_up(text: str) -> bool:
    """Whether this is a password such as people choose (`Summer2024!`), or a random one, and no word or number."""
    is_quantity = _is(r"[\d.,:/+TZ-]+[a-zA-Z%]{0,3}|[a-z]+:\d+|\(\d[\w.]+\)", text)
    if len(text) < 6 or is_quantity or is_stand_in(text) or is_code(text):
        return False
    is_address = _is(r"[\w./@-]+\.[a-z]{1,4}(?::\d+)*", text) and is_natural(text)
    is_mixed = compiled(r"[A-Za-z].*\d|\d.*[A-Za-z]|\w[!@#$%^&*+=?~]+\w").search(text[:100]) is not None
    return is_random(text, 10) or is_scrambled(text) or (is_mixed and not is_address)


@_remembered
def is_chosen(word: str) -> bool:
    """Whether this has the shape of most passwords that people choose: a word and a number, or a few words."""
    if _is(_WORDS_AND_NUMBER, word):
        return not is_technical(word) and not compiled(_ABOUT_LOGINS).search(word)
    shape = compiled(_WORD_AND_NUMBER).fullmatch(word)
    if shape is None:
        return _is(_HYPHENATED_WORDS, word) and not compiled(_ABOUT_LOGINS).search(word)
    if is_technical(word) or _is(_NUMBERED_VARIABLE, word):
        return False
    if shape["symbol"] or shape["last_symbols"]:
        return True
    is_size = shape["number"] in _SIZES or shape["word"].lower().endswith(("float", "python", "int"))
    is_long = len(shape["number"]) > 1 or len(shape["word"]) > 9
    return is_long and not is_size


def is_technical(word: str) -> bool:
    """Such as `b64enc`, `argon2id` or `SHA-256`, which stand near the word "password" in any manual."""
    return _is(_TECHNICAL, word)


@_remembered
def is_stand_in(value: str) -> bool:
    """Whether this is a placeholder, a reference to a secret, or a setting about one."""
    if _is("0x[0-9a-fA-F]{40}", value):  # An address on a blockchain, where "token" means a coin.
        return True
    if len(value) <= 256 and compiled(_PATTERN).search(value):
        return True
    if _is(_FORMAT_FIELD, value) or _is(_LOOKUP, value):
        return True
    if len(value) > 200 or (is_scrambled(value) and "*" * 3 not in value):
        return False
    if not value or value.lower() in _SETTINGS or _is(_BLANK, value) or _is(_VERSION, value):
        return True
    if _is(_WHOLE_PATTERN, value) or _is_reference(value):
        return True
    if not (is_natural(value) or _is(r"[a-z_-]+|[A-Z_-]+", value)):
        return False
    pieces = compiled(PIECE).findall(value.lower())
    has_number = any(piece.isdecimal() for piece in pieces)
    is_placeholder = not _STAND_INS.isdisjoint(pieces) and not has_number
    return is_placeholder or _is(_ELSEWHERE, value)


def _is_reference(value: str) -> bool:
    """Whether this names a secret that is kept elsewhere, as `$DB_PASSWORD` and `{{ token }}` do."""
    if value[0] not in "$`#%{<[(_@:*&":
        return False
    for pattern in _REFERENCES:
        reference = compiled(pattern).fullmatch(value)
        if reference and _is_name(reference[1]) and is_natural(value):
            return True
    return False


@_remembered
def is_code(word: str) -> bool:
    """Whether this word, which has no quotes around it, is an expression such as `os.environ["KEY"]` or `None,`."""
    if _is(r"\W{1,5}|\d{1,5}[,;)]+", word):
        return True
    if is_scrambled(word):
        return False
    if _is(_CLASS, word) or _is(_GENERIC, word) or _is(_VARIABLE, word):
        return True
    if word.startswith(_OPENINGS_OF_CODE) or _begins_call_or_tuple(word):
        return True
    if _is(r"[$*]?\w+[!?]?", word) or not _is(_EXPRESSION, word):
        return False
    without_strings = compiled(r"[\"'`].*").sub("", compiled(_STRING).sub("", word))
    is_odd = compiled(_NOT_IN_CODE).search(without_strings)
    is_one_name = _is(r"[A-Za-z]+\d+[!?]?[,;)]*", word)
    return not (is_odd or is_one_name) and _is_name(without_strings)


def _begins_call_or_tuple(word: str) -> bool:
    """Such as `os.getenv(` or `("name",`. What follows may look like anything."""
    head = compiled(rf"[(\[]?(?:(?P<callee>{_NAME}{_MEMBERS})[(\[]|['\"]\w+['\"],)").match(word)
    if head is None:
        return False
    callee = head["callee"]
    if callee is None:
        return True
    return len(callee) > 6 and ("." in callee or "_" in callee) and is_natural(callee)


def _is_name(text: str) -> bool:
    """Stricter than `is_natural`, since a mistake here lets a password through."""
    words = compiled(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(text)
    odd = [word for word in words if not _is_word(word.lower())]
    return is_natural(text) and (not odd or len(words) > 3 * len(odd))


def _is_word(word: str) -> bool:
    if word in _SHORT_WORDS:
        return True
    return len(word) > 2 and _is(r".*[aeiouy].*", word) and not compiled(r"[^aeiouy]{5}|q[^u]").search(word)


def _is(pattern: str, text: str) -> bool:
    return compiled(pattern).fullmatch(text) is not None
