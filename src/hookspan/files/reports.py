"""What `blame` and `attribution` say."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

from . import snapshot
from .authors import Authors
from .git import Git, checkout_of
from .ledger import HUMAN, Ledger
from .lines import LARGEST, Lines, aligned, fingerprints, renames, split

_TRUNKS = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk", "develop")


def blame(ledger: Ledger, file: Path) -> list[dict[str, Any]]:
    if not file.is_file():
        raise ValueError(f"{file} is not a file.")
    data = file.read_bytes() if file.stat().st_size <= LARGEST else b"\0"
    if (lines := fingerprints(data)) is None:
        raise ValueError(f"{file} is binary or larger than {LARGEST // 10**6} MB, so its lines are not tracked.")
    root = _checkout(file)
    with ledger.reading() as records:
        authors = Authors(records, root, partial(snapshot.read, root)).of(
            os.path.relpath(os.path.realpath(file), root), lines
        )
        about = {author: records.about(author) for author in set(authors)}
    texts = [text.decode("utf-8-sig", "replace") for text in split(data)]
    return [{"line": n + 1, **about[author], "text": texts[n]} for n, author in enumerate(authors)]


def attribution(ledger: Ledger, folder: Path, span: str | None) -> list[dict[str, Any]]:
    """The lines that a range adds to each file. One revision, or none, means up to the working tree."""
    git = Git(_checkout(folder))
    status = git.status()
    base, tip = _ends(git, span, status.head)
    committed = tip or status.head
    paths = (git.changed(base, committed) if committed else set()) | (set() if tip else status.dirty)
    old, new = _at(git, base, paths), _at(git, tip, paths) if tip else _in_working_tree(git, paths)
    renamed = renames({p: old[p] for p in old.keys() - new}, {p: new[p] for p in sorted(new.keys() - old)})
    rows = []
    with ledger.reading() as records:
        known = Authors(
            records, git.root, (lambda p: _at(git, tip, {p}).get(p)) if tip else partial(snapshot.read, git.root)
        )
        for path, lines in sorted(new.items()):
            kept = aligned(old.get(renamed.get(path, path), ()), lines)
            if added := [author for place, author in enumerate(known.of(path, lines)) if place not in kept]:
                rows.append({"file": path, "ai": len(added) - added.count(HUMAN), "human": added.count(HUMAN)})
    return rows


def _checkout(path: Path) -> str:
    if (root := checkout_of(str(path))) is None:
        raise ValueError(f"{path} is not in a git checkout, and lines are tracked only there.")
    return root


def _ends(git: Git, span: str | None, head: str | None) -> tuple[str | None, str | None]:
    """As in a pull request, a range starts where its two ends parted."""
    if span is None:
        start, tip = next(iter(git.commits(_TRUNKS)), head), None
    else:
        left, dots, right = span.replace("...", "..").partition("..")
        start, tip = _commit(git, left or "HEAD"), _commit(git, right or "HEAD") if dots else None
    if start is None or (end := tip or head) is None:
        return start, tip
    return git.run("merge-base", start, end, check=False).decode().strip() or start, tip


def _commit(git: Git, name: str) -> str:
    if "\n" in name or not (found := git.commits([name])):
        raise ValueError(f"{name!r} is not a commit in {git.root}.")
    return found[0]


def _at(git: Git, commit: str | None, paths: set[str]) -> dict[str, Lines]:
    return {path: lines or () for (_, path), lines in git.files((commit, p) for p in paths if commit).items()}


def _in_working_tree(git: Git, paths: set[str]) -> dict[str, Lines]:
    return {path: snapshot.read(git.root, path) or () for path in paths if snapshot.stamp_of(git.root, path)}
