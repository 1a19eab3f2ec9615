"""How much of the text in Debian's packages the scrub takes for secrets. It needs `apt-get` and `dpkg-deb`.

Each text file is cut into pieces of 80 lines, as a tool might print them, and a fixed sample of the pieces is scrubbed.
Every piece that changes counts as a false alarm, though some do hold a test's password or key.

`python benchmarks/real_text.py FOLDER` keeps the packages in FOLDER, and prints the lines that change in `STUDIED`.
"""

import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from hookspan.privacy.secrets import Secrets

# The rules were corrected on these.
STUDIED = (
    *("golang-1.19-src", "perl-modules-5.36", "libssl-dev", "libcurl4-openssl-dev"),
    *("libruby3.1", "npm", "git-doc", "libpython3.11-stdlib"),
)
# Nobody has read what the scrub does to these. Whoever does must move them to the list above, and choose others.
UNSEEN = (
    *("golang-golang-x-tools-dev", "golang-google-grpc-dev", "libmojolicious-perl", "libglib2.0-dev"),
    *("ruby-activerecord", "webpack", "python3-django", "librust-tokio-dev"),
)
LINES = 80
PIECES_OF_A_PACKAGE = 1000


def unpacked(package, folder):
    target = folder / package
    if not target.exists():
        subprocess.run(["apt-get", "download", package], cwd=folder, check=True, capture_output=True)
        subprocess.run(["dpkg-deb", "--extract", next(folder.glob(f"{package}_*.deb")), target], check=True)
    return target


def texts_in(folder):
    for file in sorted(folder.rglob("*")):
        if file.is_file() and not file.is_symlink():
            try:
                yield file.read_text(encoding="utf-8")
            except UnicodeDecodeError:
                continue


def samples(packages, folder):
    """Pieces of the packages' files, and a line of `go test -v` for each Go test in them."""
    pieces, test_names = [], set()
    for package in packages:
        found = []
        for text in texts_in(unpacked(package, folder)):
            lines = text.splitlines(keepends=True)
            found += ["".join(lines[start : start + LINES])[:16_384] for start in range(0, len(lines), LINES)]
            test_names.update(re.findall(r"\nfunc (Test\w+)\(", text))
        pieces += random.Random(package).sample(found, min(len(found), PIECES_OF_A_PACKAGE))
    return pieces, [f"--- PASS: {name} (0.00s)" for name in sorted(test_names)]


def false_alarms():
    scrub = Secrets().scrub
    with tempfile.TemporaryDirectory() as folder:
        for group, packages in ("studied", STUDIED), ("unseen", UNSEEN):
            for what, texts in zip(("pieces", "Go tests"), samples(packages, Path(folder)), strict=True):
                changed = sum(scrub(text) != text for text in texts)
                yield f"of {len(texts):,} {what} in {group} packages, % changed", 100 * changed / len(texts), 3


if __name__ == "__main__":
    for texts in samples(STUDIED, Path(sys.argv[1])):
        for text in texts:
            for line, clean in zip(text.splitlines(), Secrets().scrub(text).splitlines(), strict=False):
                if line != clean:
                    print(f"{line.strip()[:150]}\n    {clean.strip()[:150]}")
                    break
