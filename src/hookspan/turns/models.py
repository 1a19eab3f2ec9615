"""Claude's models: which one a name stands for, and what Claude Code lists it at.

No price library has a model as soon as the CLI makes it the default, and a library takes two seconds to import. So
these prices are read off the binary, and a test holds them against the newest pin.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """`input`, `output` and `cache_read` are US dollars for a million tokens. A factor multiplies all three."""

    input: float
    output: float
    cache_read: float
    fast_factor: float = 1
    # A call with more input than `long_above`, counting the cache, pays the factor on all of its tokens.
    long_above: int | None = None
    long_factor: float = 1
    # What Bedrock asks outside its global endpoint. The CLI's own figure leaves this out.
    bedrock_factor: float = 1.1


LISTINGS = {
    "fable-5-2": Listing(input=8, output=40, cache_read=0.2, fast_factor=2),
    "fable-5-1": Listing(input=10, output=50, cache_read=0.25),
    "fable-5": Listing(input=10, output=50, cache_read=1),
    "mythos-5-2": Listing(input=8, output=40, cache_read=0.2, fast_factor=2),
    "mythos-5-1": Listing(input=10, output=50, cache_read=0.25),
    "mythos-5": Listing(input=10, output=50, cache_read=1),
    "opus-5-6": Listing(input=4, output=20, cache_read=0.2, fast_factor=2),
    "opus-5-5": Listing(input=4, output=20, cache_read=0.2, fast_factor=2),
    "opus-5": Listing(input=5, output=25, cache_read=0.5, fast_factor=2),
    "opus-4-8": Listing(input=5, output=25, cache_read=0.5, fast_factor=2),
    "opus-4-7": Listing(input=5, output=25, cache_read=0.5, fast_factor=6),
    "opus-4-6": Listing(input=5, output=25, cache_read=0.5, fast_factor=6),
    "opus-4-5": Listing(input=5, output=25, cache_read=0.5),
    "opus-4-1": Listing(input=15, output=75, cache_read=1.5, bedrock_factor=1),
    "opus-4": Listing(input=15, output=75, cache_read=1.5, bedrock_factor=1),
    "sonnet-5-6": Listing(input=2, output=10, cache_read=0.1),
    "sonnet-5-5": Listing(input=2, output=10, cache_read=0.1),
    "sonnet-5": Listing(input=2, output=10, cache_read=0.2),
    "sonnet-4-6": Listing(input=3, output=15, cache_read=0.3),
    "sonnet-4-5": Listing(input=3, output=15, cache_read=0.3),
    "sonnet-4": Listing(input=3, output=15, cache_read=0.3, bedrock_factor=1),
    "sonnet-3-7": Listing(input=3, output=15, cache_read=0.3, bedrock_factor=1),
    "sonnet-3-5": Listing(input=3, output=15, cache_read=0.3, bedrock_factor=1),
    "haiku-5-5": Listing(input=0.1, output=0.5, cache_read=0.01, long_above=100_000, long_factor=5),
    "haiku-4-5": Listing(input=1, output=5, cache_read=0.1),
    "haiku-3-5": Listing(input=0.8, output=4, cache_read=0.08, bedrock_factor=1),
}
# The CLI charges a model that it does not know as its default one, at one speed.
UNKNOWN = Listing(input=4, output=20, cache_read=0.2)

# A date, or a suffix such as `-1m`, is no part of a version.
_VERSION = r"(?P<major>\d{1,2})(?:[-.](?P<minor>\d{1,2}))?(?![\da-z])"
_FAMILY_FIRST = re.compile(rf"claude-(?P<family>[a-z]+)-{_VERSION}")  # claude-opus-4-1, claude-opus-4.1
_VERSION_FIRST = re.compile(rf"claude-{_VERSION}-(?P<family>[a-z]+)")  # claude-3-5-haiku


@functools.lru_cache(maxsize=256)
def key_of(model: str) -> str:
    """The same for each spelling of a model: with dots, a date, a cloud's prefix or ARN, or `[1m]`."""
    name = model.lower()
    found = _FAMILY_FIRST.search(name) or _VERSION_FIRST.search(name)
    if found is None:
        return model.removesuffix("[1m]")
    if found["minor"] in (None, "0"):
        return f"{found['family']}-{found['major']}"
    return f"{found['family']}-{found['major']}-{found['minor']}"


def is_listed(model: str) -> bool:
    return key_of(model) in LISTINGS
