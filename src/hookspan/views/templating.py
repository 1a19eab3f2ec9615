"""What every HTML page shares: one file, which fetches nothing, and in which an agent's text stays text."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterator
from importlib.resources import files

import jinja2
from markupsafe import Markup

from .text import counted, duration, harmless, plain


def render(template: str, script: str | None = None, **values: object) -> Iterator[str]:
    """The page in pieces, and in ASCII, which no encoding of the output can spoil.

    `template` extends base.html. `script` names a file beside it, which is the only script that the page may run.
    """
    policy = "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'"
    code = ""
    if script:
        code = (files(__package__) / "templates" / script).read_text(encoding="ascii")
        digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'"
    pieces = _ENVIRONMENT.get_template(template).generate(policy=Markup(policy), script=Markup(code), **values)
    for piece in pieces:
        yield piece.encode("ascii", "xmlcharrefreplace").decode()


def _harmless(value: object) -> object:
    """Escaping leaves control characters and those that reorder text, so every printed value passes through here."""
    if isinstance(value, Markup):
        return value
    return plain(value)


def _verbatim(text: str) -> Markup:
    """The filter for text whose lines and tabs must stay."""
    return Markup.escape(harmless(text))


def _with_code(sentence: str) -> Markup:
    """The filter for a sentence of our own, which marks code with backticks as it does in the terminal."""
    escaped = str(Markup.escape(plain(sentence)))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_harmless,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(counted=counted, duration=duration, verbatim=_verbatim, with_code=_with_code)
