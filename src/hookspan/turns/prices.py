"""What one model call costs. `price` is the one function that says so, for every way in."""

from __future__ import annotations

import functools
import math
import re
from datetime import datetime, timezone
from typing import NamedTuple

from ..events import Usage
from .models import LISTINGS, UNKNOWN, Listing, key_of

_WEB_SEARCH = 0.01  # US dollars for each, whatever the speed, region or discount.
_WRITE_FACTOR = 1.25  # A cache write, as a multiple of the input price.
_ONE_HOUR_WRITE_FACTOR = 2
_US_ONLY_FACTOR = 1.1
_BATCH_FACTOR = 0.5  # Anthropic's other tier, priority, is bought in advance and has no price of its own.
_SHORT_CONTEXT = 100_000  # No model's long tier starts below this.
# An id such as us.anthropic.claude-opus-4-6-v1, by itself or at the end of an ARN.
_BEDROCK_ID = re.compile(r"(?:^|/)(?P<id>(?:(?P<region>[a-z-]+)\.)?[a-z]+\.[a-z][^/]*)$")


class Rate(NamedTuple):
    """How a CLI's cost differs from the list, as with a discount. Old ones charge no more for a one-hour write."""

    scale: float = 1.0
    counts_one_hour: bool = True


def price(model: str, usage: Usage, *, at: int, rate: Rate | None = None, is_sum: bool = False) -> float | None:
    """The cost of a call in US dollars, or None for a model that has no known price.

    With a `rate`, it is what Claude Code charges at that rate. Without one, it is an estimate from the list prices at
    the time `at`. `is_sum` says that `usage` is of many calls. It then hides how long each context was, so no long
    tier applies.
    """
    if rate is not None:
        return price_at(rate, model, usage, is_sum=is_sum)

    listing = LISTINGS.get(key_of(model))
    if listing is None:
        return _from_library(model, usage, at, is_sum)

    # The provider bills these two, and the CLI's figure leaves them out.
    scale = 1.0
    bedrock = _BEDROCK_ID.search(model)
    if bedrock and bedrock["region"] != "global":
        scale *= listing.bedrock_factor
    if usage.service_tier == "batch":
        scale *= _BATCH_FACTOR
    return price_at(Rate(scale=scale), model, usage, is_sum=is_sum)


def price_at(rate: Rate, model: str, usage: Usage, *, is_sum: bool = False) -> float:
    """Claude Code's own arithmetic, which has a figure for any model."""
    listing = LISTINGS.get(key_of(model), UNKNOWN)
    read = usage.cache_read_input_tokens or 0
    written = usage.cache_write_input_tokens or 0
    fresh = max(0, (usage.input_tokens or 0) - read - written)
    for_an_hour = 0
    if rate.counts_one_hour:
        for_an_hour = min(written, usage.one_hour_write_tokens or 0)

    inputs = fresh + _WRITE_FACTOR * (written - for_an_hour) + _ONE_HOUR_WRITE_FACTOR * for_an_hour
    per_million = inputs * listing.input + (usage.output_tokens or 0) * listing.output + read * listing.cache_read
    of_tokens = per_million / 1e6 * _surcharge(listing, usage, is_sum)
    return rate.scale * of_tokens + price_of_searches(usage)


def price_of_searches(usage: Usage) -> float:
    return (usage.web_searches or 0) * _WEB_SEARCH


def _surcharge(listing: Listing, usage: Usage, is_sum: bool) -> float:
    """The factor that a call's speed, region and length put on its tokens."""
    factor = 1.0
    if usage.speed == "fast":
        factor *= listing.fast_factor
    if usage.inference_geo == "us":
        factor *= _US_ONLY_FACTOR
    if listing.long_above is not None and not is_sum and (usage.input_tokens or 0) > listing.long_above:
        factor *= listing.long_factor
    return factor


def _from_library(model: str, usage: Usage, at: int, is_sum: bool) -> float | None:
    """The estimate of genai-prices, for the models that Claude Code does not list."""
    name, provider = _for_library(model)
    if not _is_in_library(name, provider):
        return None

    import genai_prices

    # The library chooses a tier by the size of the input, so a sum is priced as equal calls that are all short.
    calls = 1
    if is_sum and usage.input_tokens:
        calls = math.ceil(usage.input_tokens / _SHORT_CONTEXT)
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_input_tokens,
        "cache_write_tokens": usage.cache_write_input_tokens,
        "cache_write_1h_tokens": usage.one_hour_write_tokens,
        "web_searches": usage.web_searches,
    }
    served = {"speed": usage.speed, "service_tier": usage.service_tier, "processing": usage.service_tier}
    try:
        of_one_call = genai_prices.calc_price(
            genai_prices.Usage(**{kind: count / calls for kind, count in counts.items() if count}),
            name,
            provider_id=provider,
            genai_request_timestamp=datetime.fromtimestamp(at / 1e9, timezone.utc),
            price_context={aspect: value for aspect, value in served.items() if value},
        )
    except (LookupError, ValueError):  # The counts contradict each other.
        return None

    cost = float(of_one_call.total_price) * calls
    if usage.inference_geo == "us":
        searches = price_of_searches(usage)
        return (cost - searches) * _US_ONLY_FACTOR + searches
    return cost


def _for_library(model: str) -> tuple[str, str | None]:
    """The model's name as the library knows it, and its provider where the library would not guess that."""
    name = model.removesuffix("[1m]")
    if bedrock := _BEDROCK_ID.search(name):
        return bedrock["id"], "aws"
    return name, None


@functools.lru_cache(maxsize=256)
def _is_in_library(name: str, provider: str | None) -> bool:
    """A search that fails goes through all of the library's models, so its answer is kept."""
    import genai_prices

    try:
        genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider)
    except LookupError:
        return False
    return True
