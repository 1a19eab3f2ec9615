"""A command's output as a terminal would have left it."""

from __future__ import annotations

import colorsys
import re

from rich.ansi import AnsiDecoder
from rich.color import Color
from rich.style import Style

from .passages import Piece

_STYLE_CODE = re.compile(r"\x1b\[[0-9;]*m")
_ANY_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# What rich would misread: a title or link that ends with a bell, and a number too long to be a code.
_NOT_FOR_RICH = re.compile(r"\x1b\][^\x07\x1b\n]*\x07|\x1b\[[0-9;]{200,}m")
_STRUCK_OUT = re.compile(r"[^\x08\n]\x08")
_HUES = "red", "yellow", "green", "cyan", "blue", "magenta"


def drawn(output: str) -> list[Piece]:
    """Colours become the stylesheet's, which can be read in both modes. No code can hide text or make a link."""
    output = _STRUCK_OUT.sub("", _NOT_FOR_RICH.sub("", output))
    lines = [_last_drawn(line) for line in output.split("\n")]
    if "\x1b" not in output:
        return [Piece("\n".join(lines).rstrip("\n"))]

    decoder = AnsiDecoder()
    pieces = []
    for line in lines:
        text = decoder.decode_line(line)
        position = 0
        for start, end, style in text.spans:
            pieces.append(Piece(text.plain[position:start]))
            pieces.append(Piece(text.plain[start:end], _classes(style)))
            position = end
        pieces.append(Piece(text.plain[position:]))
        pieces.append(Piece("\n"))
    pieces = [piece for piece in pieces if piece.text]
    while pieces and pieces[-1].text == "\n":
        pieces.pop()
    return pieces


def _last_drawn(line: str) -> str:
    """A progress line is drawn again after each carriage return. Its last form stays, in the colour that it had."""
    forms = line.split("\r")
    last = len(forms) - 1
    while last > 0 and not _ANY_CODE.sub("", forms[last]).strip():
        last -= 1
    before = _STYLE_CODE.findall("".join(forms[:last]))
    after = _STYLE_CODE.findall("".join(forms[last + 1 :]))
    return "".join([*before, forms[last], *after])


def _classes(style: Style | str) -> str:
    assert isinstance(style, Style)  # The decoder never names a style.
    classes = [name for name in ("bold", "dim", "italic", "underline") if getattr(style, name)]
    if hue := _hue(style.color) or _hue(style.bgcolor):
        classes.append(hue)
    if style.reverse or _hue(style.bgcolor):
        classes.append("marked")
    return " ".join(classes)


def _hue(colour: Color | None) -> str | None:
    """The nearest of six. Black, white and grey have none, since each is unreadable in one of the modes."""
    if colour is None or colour.is_default:
        return None
    hue, saturation, _ = colorsys.rgb_to_hsv(*colour.get_truecolor().normalized)
    if saturation < 0.2:
        return None
    return _HUES[round(hue * 6) % 6]
