"""An agent's text as the page shows it: in styled pieces, and folded if it is long."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..text import counted


class Piece(NamedTuple):
    """A stretch of text in one style.

    `style` has classes of the stylesheet. A piece with a `sign` is a whole line of a diff.
    """

    text: str
    style: str = ""
    sign: str = ""


@dataclass(frozen=True)
class Passage:
    """One text of a row, such as a command or its output.

    `form` is `prose` or `code`. The `folded` part comes after the part that is `shown`, unless that is the end.
    """

    title: str
    form: str
    shown: list[Piece]
    folded: list[Piece]
    shows_end: bool
    left_out: int

    @property
    def fold_label(self) -> str:
        lines = "".join(piece.text for piece in self.folded).removesuffix("\n").count("\n") + 1
        if self.shows_end:
            return counted(lines, "earlier line")
        return counted(lines, "more line")


def passage(
    title: str,
    pieces: Sequence[Piece],
    *,
    form: str = "code",
    lines: int = 20,
    shows_end: bool = False,
    longest: int | None = None,
) -> Passage:
    """About so many `lines` are in view. Characters past the `longest` are left off the page."""
    text = "".join(piece.text for piece in pieces)
    left_out = 0
    if longest is not None and len(text) > longest:
        left_out = len(text) - longest
        if shows_end:
            _, pieces = _split(pieces, left_out)
        else:
            pieces, _ = _split(pieces, longest)
        text = "".join(piece.text for piece in pieces)

    if shows_end:
        folded, shown = _split(pieces, len(text) - _in_view(text[::-1], lines, keeps_break=False))
    else:
        shown, folded = _split(pieces, _in_view(text, lines, keeps_break=True))
    return Passage(title=title, form=form, shown=shown, folded=folded, shows_end=shows_end, left_out=left_out)


def _in_view(text: str, lines: int, keeps_break: bool) -> int:
    """How many of the first characters stay in view. A short rest is not worth a click, so it stays too."""
    most = lines * 100
    if text.count("\n") < lines * 1.5 and len(text) < most * 1.5:
        return len(text)
    start = "\n".join(text[:most].split("\n")[:lines])
    if keeps_break and text[len(start)] == "\n":
        return len(start) + 1
    return len(start)


def _split(pieces: Sequence[Piece], offset: int) -> tuple[list[Piece], list[Piece]]:
    before, after = [], []
    for piece in pieces:
        if offset >= len(piece.text):
            before.append(piece)
        elif offset <= 0:
            after.append(piece)
        else:
            before.append(piece._replace(text=piece.text[:offset]))
            after.append(piece._replace(text=piece.text[offset:]))
        offset -= len(piece.text)
    return before, after
