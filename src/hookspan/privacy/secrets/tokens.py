"""Tokens that can be told by their shape, with no name beside them.

Most are a vendor's prefix and a random body. The table has the prefixes that vendors document. One that is not in it is
still caught if its body is long and of mixed case, or its prefix has a word such as `key`, unless that prefix is known
to mark an id or a digest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from ..._compiled import finder_of
from .budget import Budget, Cost
from .names import names_no_secret
from .values import compiled, has_words, is_natural, is_random, word_set

# Each is followed by a random body of at least 16 characters.
_PREFIXES = {
    "models and AI tools": "sk- sk_ gsk_ xai- pplx- r8_ hf_ api_org_ fw_ csk- nvapi- tvly- pcsk_ lsv2_ ls__ jina_ pa- "
    "tgp_v1_ e2b_ fc- wandb_v1_ sk-ant- ABSK bedrock-api-key- llx- pylf_v1_ esecret_ sgp_ apify_api_",
    "code hosts and CI": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- gldt- glrt- glptt- glcbt- glft- gloas- glsoat- "
    "glimt- glagent- glffct- GR1348941 ATATT ATCTT ATBB BBDC- bkua_ bkct_ CCIPAT_ CCIPRJ_ squ_ sqp_ sqa_ snyk_uat.",
    "registries": "npm_ pypi- rubygems_ dckr_pat_ dckr_oat_ AKCp cmVmd CLOJARS_ oy2 jsrp_",
    "clouds": "AIza ya29. GOCSPX- 1//0 LTAI AKID dop_v1_ doo_v1_ dor_v1_ HRKU- fo1_ fm1a_ fm1r_ fm2_ nfp_ nfc_ nfo_ "
    "rnd_ vcp_ vck_ vca_ cfat_ cfut_ cfk_ v1.0- AVNS_ tskey- dnkey- ddp_ sha256~ SWMTKN-1- AQVN y0_ pul- tfp_ "
    "IQoJb3JpZ2lu FwoGZXIvYXdz",
    "data": "dapi dose sbp_ sb_secret_ pscale_pw_ pscale_tkn_ pscale_oauth_ napi_ npg_ AstraCS: CCDB1_ xau_ pnu_ pnb_",
    "vaults": "hvs. hvb. hvr. dp.pt. dp.st. dp.ct. dp.sa. dp.scim. ops_eyJ AGE-SECRET-KEY-1",
    "payments and shops": "rk_live_ rk_test_ whsec_ sq0atp- sq0csp- EAAA shpat_ shpss_ shpca_ shppa_ FLWSECK- "
    "FLWSECK_TEST- access_token$production$ access-production- access-sandbox- EZAK EZTK shippo_live_ shippo_test_ "
    "duffel_live_ duffel_test_ pdl_live_ APP_USR- polar_oat_",
    "messages": "xoxa- xoxb- xoxc- xoxd- xoxe- xoxe. xoxo- xoxp- xoxr- xoxs- xapp- SG. xkeysib- xsmtpsib- re_ mlsn. "
    "EAAB EAAC EAAG EAAM AAAAAAAAAAAAAAAAAAAAA",
    "monitoring": "sntrys_ sntryu_ glsa_ glc_ eyJrIjoi NRAK- NRII- NRAA- NRIQ- dt0c01. dt0s16. phx_ hcaik_ hcxik_",
    "office": "ntn_ secret_ lin_api_ lin_oauth_ figd_ PMAK- CFPAT- pat-na1- pat-eu1- sl. p8e- fio-u- rdme_ s-s4t2ud-",
}
# These have no prefix that would do, or one that ordinary words have too. `find` looks for them only in a word that has
# a digit, a capital or 20 letters in a row.
_SHAPES = (
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    r"xox[a-z]-(?![a-z-]{10})[A-Za-z0-9-]{10,}",
    r"eyJ[\w-]{8,256}\.[\w-]{8,}(?:\.[\w-]*)*|eyJ[\w-]{257,}(?:\.[\w-]*)*",  # A JWT, whose end a cut may have taken.
    r"SK[0-9a-f]{32}(?![0-9a-z])",  # Twilio
    r"(?:key-[0-9a-f]{32}|[0-9a-f]{32}-us\d{1,2}|[0-9a-f]{32}-[0-9a-f]{8}-[0-9a-f]{8})(?![\w-])",  # Mailgun, Mailchimp
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",  # Airtable
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",  # Telegram
    r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",  # Discord
    r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}",  # Terraform Cloud
    r"[\w~.-]{3}\dQ~[\w~.-]{30,}",  # Microsoft Entra
    r"[A-Za-z0-9+/]{52}JQQJ9[A-Za-z0-9+/=]{20,}|[A-Za-z0-9+/]{76}(?:\+ASt|ACDb|\+ABa)[A-Za-z0-9+/]{6}==",  # Azure
    r"[0-9a-f]{32,36}(?:FFFF)?NRAL",  # New Relic
    r"sk\.eyJ[\w.-]{20,}",  # Mapbox
    r"[sb]\.(?=[a-z]{0,23}[A-Z0-9])(?=[A-Za-z]{0,23}\d)[A-Za-z0-9]{24}(?![\w(])",  # Vault, before 1.10
    r"[12]/\d{13,16}(?:/\d{13,16})?:[0-9a-f]{32}",  # Asana
    r"cio[A-Za-z0-9]{32}(?!\w)",  # crates.io
    r"A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",  # 1Password
    # A private key that is in base64 once more.
    r"LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFU|BQUklWQVRF|BFQyBQUklWQVRF|BPUEVOU1NIIFBS)[A-Za-z0-9+/]+=*",
    r"(?:pbkdf2_sha\d{1,3}|SCRAM-SHA-256)\$\d{3,8}[$:][\w+/=$:.]{20,}|md5[0-9a-f]{32}(?!\w)",  # Password hashes
    r"K10[0-9a-f]{64}::\w{1,16}:\w+",  # k3s
)
_IDS = word_set("""
    sha sha1 sha256 sha384 sha512 md5 h1 blake2b pk pub public id msg msgbatch toolu srvtoolu mcptoolu tooluse call
    req resp chatcmpl cmpl rs fc file run thread asst batch ses prt cs price user org trace span ssh cache chunk
""")
_HINTS = word_set("""
    key apikey api token tok tkn secret sec sk pat auth access live prod priv private
""")

# A token starts where a word does, or after an escape such as the `\n` of JSON text or a colour code.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9\[]m))"
_ANY_SHAPE = rf"{_START}(?:{'|'.join(_SHAPES)})"
_PART = rf"{_START}(?=[A-Za-z1].{{15}})"
_BODY = r"[\w+/=-]{16,}(?:\.[\w+/=-]{6,})*|[\w-]{2,15}(?:\.[\w-]{6,})+"
_UNLISTED = (
    r"(?:(?<![\w/.\\-])|(?<=\\n))((?:[A-Za-z][A-Za-z0-9]{0,11}[_-]){1,3}?)([A-Za-z0-9]{20,}[\w-]*)(?!\.\w|[/\w=+-])"
)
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
for _prefix in " ".join(_PREFIXES.values()).split():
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
    return finder_of(tuple(" ".join(_PREFIXES.values()).split()))


def _listed(text: str, start: int, end: int, budget: Budget) -> Iterator[tuple[int, int]]:
    done = start
    for part in compiled(_PART).finditer(text, start, end):
        at = part.start()
        for prefix in _BY_START.get(text[at : at + 3], ()) if at >= done else ():
            budget.spend(Cost.JUDGEMENT)
            # A glance decides, and only a token is read to its end. That keeps `sk-sk-sk-...` linear.
            glance = text.startswith(prefix, at) and compiled(_BODY).match(text, at + len(prefix), min(end, at + 120))
            if glance and _is_body(glance[0], prefix):
                done = (compiled(_BODY).match(text, at + len(prefix), end) or glance).end()
                yield at, done
                break


def _unlisted(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for token in compiled(_UNLISTED).finditer(text, start, end):
        if _is_token(token[1].lower().replace("-", "_").split("_")[:-1], token[2]):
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
