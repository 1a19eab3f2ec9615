"""Keyed hashes that stand for a person, so that a trace can be followed without saying whose it is.

Stored traces hold them, and `forget --user` works them out again. So how they are made may never change.
"""

from __future__ import annotations

import re

_DIGITS = 8
PSEUDONYM = rf"<[a-z]+:[0-9a-f]{{{_DIGITS}}}>"


def pseudonym(kind: str, value: str, key: str) -> str:
    """Such as `<email:3f9a01c2>`. `value` is in the one spelling that all its spellings share."""
    import hmac

    digest = hmac.digest(key.encode(errors="surrogatepass"), value.encode(errors="surrogatepass"), "sha256")
    return f"<{kind}:{digest.hex()[:_DIGITS]}>"


def user_pseudonym(user_id: str, key: str) -> str:
    """What `user.id` is on spans and in the store under this key. An id that is masked already stays."""
    if re.fullmatch(rf"{PSEUDONYM}|<(?:email|phone|iban|ssn|ip)>", user_id):
        return user_id
    if "@" in user_id:
        user_id = user_id.lower()  # It then has the digits of the same address in a prompt.
    return pseudonym("user", user_id, key)
