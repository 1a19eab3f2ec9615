"""How much a name says about its value.

A name is read as words, and its last word decides: `DB_PASSWORD` holds a password, `PASSWORD_FILE` a path. Words that
only say which one it is (`API_KEY_PROD_2`) are passed over.
"""

from __future__ import annotations

import functools

from .values import PIECE, compiled, word_set

# Any value under the first may be a secret, even a plain word. A plain word under the second seldom is. A value under
# the third is one only if it looks random, since `key` and `session` name many other things.
PASSWORD, SECRET, MAYBE = "password", "secret", "maybe"

# Every secret-like name has one of these in it.
STEMS = (
    *("pass", "pw", "secret", "token", "key", "cred", "auth", "cookie", "sess", "sig", "salt", "pepper", "psk", "pin"),
    *("jwt", "bearer", "hmac", "licen", "mnemonic", "phrase", "_pat", "-pat", "code", "sid", "-team", "seed"),
    *("kennwort", "wachtwoord", "senha", "contrasena", "encrypt", "fernet"),
)
_PASSWORD_ENDS = (
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "passcode",
    "pwd",
    "psk",
    "mnemonic",
    "passwort",
    "kennwort",
    "wachtwoord",
    "senha",
    "contrasena",
)
# Folders, AWS's idempotency tokens, and the id of the key that signed a container's packages.
_NOT_SECRET = ("PWD", "OLDPWD", "ClientToken", "ClientRequestToken", "clientRequestToken", "GPG_KEY", "GPG_KEYS")
_PASSWORD_WORDS = frozenset(["pass", "pw", "requirepass", "storepass", "keypass", "sshpass", "masterauth", "rootpw"])
_SECRET_ENDS = ("secret", "secrets", "token", "credential", "credentials", "authorization", "cookie")
_SECRET_KEYS = word_set("""
    api access secret private priv signing encryption encrypt master auth license licence account app application
    client admin service subscription shared preshared session hmac jwt write ingest deploy unseal recovery primary
    secondary consumer aes crypto functions
""")
_PLAIN_KEYS = word_set("""
    public pub publishable foreign sort partition hash range cache idempotency object row group site host
    gpg index unique lookup dedupe dedup message lock map shard s query project issue translation i
    surrogate business natural entity record item order product date dim asset resource file blob correlation
    composite parent field column entry node event job task build aggregation
""")
_PLAIN_TOKENS = word_set("""
    page next continuation pagination cursor sync cancellation cancel pad eos bos unk sep cls mask start end stop
    first last prev previous current per max min idempotency design
""")
_PLAIN_PASSES = word_set("""
    proxy fastcgi uwsgi grpc first second render single multi shadow depth forward backward low high band compiler
    boarding season battle day ski
""")
_MAYBE_WORDS = word_set("""
    key keys auth creds cred tokens session sessionid sessid phpsessid jsessionid sid sig signature salt pepper jwt
    bearer encrypt fernet sign hmac license licence pat oauth seed cookies
""")
_WHICH = word_set("""
    prod production stage staging dev development test live local old new value val b base hex data string str raw
    plain plaintext text v encoded enc primary secondary backup confirmation confirm ro rw
""")
# In `SECRET_FOR_BILLING` the telling word is not the last. In `TOKEN_LIMIT` the last says something about the token.
_ABOUT = word_set("""
    file path dir url uri endpoint host id ids name names type header prefix field len length size count limit
    budget min max ttl age timeout expiry expiration expires lifetime enabled enable required policy mode state
    helper domain secure re regex pattern arn ref store backend provider manager version algorithm env var hash
    hasher hashers usage rounds days seconds minutes interval format location source issuer audience label error sock
""")
_IDENTIFIES = word_set("""
    uid uuid guid sha commit revision rev digest checksum fingerprint thumbprint etag serial accessor tag image bucket
    region project tenant account subscription user username login email sid kid release build crt cert certificate
    nonce cursor challenge
    ca namespace timestamp time at date created updated status address server hostname database db org workspace
""")
_PUBLIC = word_set("public pub publishable site anon")


@functools.lru_cache(maxsize=2048)
def kind_of(name: str) -> str | None:
    """How likely the value under this name is a secret: PASSWORD, SECRET, MAYBE, or None for not at all."""
    if not any(map(name.lower().__contains__, STEMS)) or name in _NOT_SECRET:
        return None
    words = [word.lower() for word in compiled(PIECE).findall(name)]
    while len(words) > 1 and (words[-1] in _WHICH or words[-1].isdecimal()):
        words.pop()
    if not words:
        return None
    if kind := _kind_of_last(words):
        return kind
    if name.isupper() and _ABOUT.isdisjoint(words):
        kinds_of_earlier_words = {_kind_of_last(words[:end]) for end in range(1, len(words))}
        if kinds_of_earlier_words & {PASSWORD, SECRET}:
            return SECRET
    return None


def is_secret_like(name: str) -> bool:
    return kind_of(name[-128:]) is not None


def names_no_secret(name: str) -> bool:
    """Whether this is the name of an id, an address, a digest or a public key, which look as random as a secret."""
    words = [word.lower() for word in compiled(PIECE).findall(name[-128:]) if not word.isdecimal()]
    if not words or kind_of(name[-128:]) in (PASSWORD, SECRET):
        return False
    return words[-1] in _ABOUT or words[-1] in _IDENTIFIES or not _PUBLIC.isdisjoint(words)


def _kind_of_last(words: list[str]) -> str | None:
    """The kind that the last word gives a name. The word before it can change that, as in `page_token`."""
    before, last = ["", *words][-2:]
    if last.endswith(_PASSWORD_ENDS) or (last == "phrase" and before in ("pass", "seed", "recovery", "secret")):
        return PASSWORD
    if last == "pass" and before in _PLAIN_PASSES:
        return None
    if last.endswith("pw") and last[:-2] in ("bind", "db", "admin", "user"):
        return PASSWORD
    if last == "pass" and not before:  # As in `pass: 12`, it is more often a test's result.
        return SECRET
    if last in _PASSWORD_WORDS:
        return PASSWORD
    if last.endswith("pass") and not last.endswith(("bypass", "compass", "askpass", "surpass")):
        return SECRET
    if last == "token" and (before in _PLAIN_TOKENS or "public" in words):
        return None
    if last.endswith(_SECRET_ENDS):
        return SECRET
    if last.endswith(("key", "keys")):
        owner = last.rpartition("key")[0] or before
        if owner in _PLAIN_KEYS or words == ["signingkey"]:  # That is git's, and only an id.
            return None
        if owner in ("primary", "secondary"):  # Azure's are secrets, and a table's is not.
            return MAYBE
        if owner in _SECRET_KEYS or owner.endswith(("api", "secret", "access", "private")):
            return SECRET
        return MAYBE
    if (before, last) in (("auth", "code"), ("authorization", "code")):
        return MAYBE
    if (before, last) in (("honeycomb", "team"), ("key", "material"), ("secret", "id")):
        return SECRET
    if last in _MAYBE_WORDS or (last == "pin" and before):
        return MAYBE
    return None
