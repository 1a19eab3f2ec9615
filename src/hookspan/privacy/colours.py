"""Takes a terminal's colour codes out of a text, and puts them back once it is scrubbed.

`jq -C` puts a code between a name and its value, and `grep --color` puts one in the middle of a token or a path. So the
scrub reads the text as a terminal would show it.
"""

from __future__ import annotations

from .secrets.values import compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# A colour, grep's "erase the rest of the line", or the reset of `tput sgr0`. JSON text spells the escape out.
_CODE = r"(?:\x1b|\\u001[bB])(?:\[[0-9;:]{0,64}[mK]|\(B)"


def has_colours(text: str) -> bool:
    """Whether the text may have colour codes. It is a quick look, which can be wrong only by saying yes."""
    return "\x1b" in text or "\\u001" in text


def without_colours(text: str) -> str:
    return compiled(_CODE).sub("", text)


def scrub_under_colours(text: str, scrub: Callable[[str], str]) -> str:
    """Applies `scrub` to what `text` shows, and keeps the colours of all that it leaves alone."""
    shown = without_colours(text)
    clean = scrub(shown)
    if clean == shown:
        return text
    lines = text.split("\n")
    clean_lines = clean.split("\n")
    if len(lines) != len(clean_lines):  # A secret of several lines has become one, so the lines no longer pair up.
        return _recoloured(text, clean)
    return "\n".join(map(_recoloured, lines, clean_lines))


def _recoloured(coloured: str, clean: str) -> str:
    """`clean` with the codes of `coloured`. Those between its first and its last change move behind the last."""
    shown = without_colours(coloured)
    if shown == clean:
        return coloured
    same_start = _alike_for(shown, clean)
    same_end = _alike_for(shown[same_start:][::-1], clean[same_start:][::-1])
    pieces = []
    copied = 0
    length_of_codes = 0
    for code in compiled(_CODE).finditer(coloured):
        place = code.start() - length_of_codes  # In `shown`, which up to the first change is the same as in `clean`.
        length_of_codes += len(code[0])
        if place > same_start:
            place = len(clean) - min(same_end, len(shown) - place)
        pieces += [clean[copied:place], code[0]]
        copied = place
    return "".join(pieces) + clean[copied:]


def _alike_for(first: str, second: str) -> int:
    """How many characters the two have in common before they differ."""
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))
