"""What to say when the local store has nothing."""

from __future__ import annotations

import os
from contextlib import suppress
from urllib.parse import urlsplit

from ..store.spans import SpanStore
from ..views.text import plain


def why_empty(store: SpanStore) -> str:
    from ..hooks import config

    variables = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"
    endpoints = [(name, os.environ.get(name, "").strip()) for name in variables]
    with suppress(ValueError):
        settings = config.load(str(store.path.parent))
        if not config.keeps_copies(settings):
            endpoints.append(("config.toml", settings.get("endpoint", "")))
    gone = [f"{source} sends traces to {_without_keys(url)} instead." for source, url in endpoints if url]
    if gone:
        gone.append("To keep them here too, set HOOKSPAN_LOCAL=true, or for hooks `local = true` in config.toml.")
    return plain(" ".join([f"No traces in {store.path} yet.", *gone, "Try `hookspan import` or `hookspan demo`."]))


def _without_keys(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
