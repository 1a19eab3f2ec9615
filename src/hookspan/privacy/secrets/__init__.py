"""Finds credentials in text, in six ways:

    known     by value, where we were shown it: the environment, settings, MCP configs
    printed   by the call: what a command that asks for a secret has printed (`asked_for`)
    tokens    by shape: a vendor's prefix and a random body
    places    by position: in a URL, after a program's short flag, in a credential file or a Secret (`manifests`)
    pairs     by name: a secret-like name (`names`) beside a value that could be one (`values`, `verdicts`)
    unnamed   by looks: a password such as people choose, alone or after a user's name

Each finder yields stretches of the text, and `scrub` masks them all at once. The finders read a text without its
`margins`, such as line numbers.

All of it takes linear time. A finder runs only where a cheap literal test says that it might match, its patterns either
have a bounded length or consume all that they scan, and it never reads again what it has masked. Patterns are compiled
on first use, since a command hook seldom needs any. A text with thousands of secret-like names is slow all the same,
and meets the `budget`.
"""

from .known import REDACTED, Secrets, is_api_id
from .names import is_secret_like
from .places import is_inside_key
from .verdicts import hides

__all__ = ["REDACTED", "Secrets", "hides", "is_api_id", "is_inside_key", "is_secret_like"]
