"""The gate's speed, and how much ordinary code it takes for secrets."""

import argparse
import itertools
import logging
import runpy
import sysconfig
import time
from pathlib import Path

from hookspan import Policy
from hookspan.privacy import Gate, secrets
from hookspan.privacy.secrets import names, places, tokens, unnamed
from timing import interleaved, milliseconds

# Repeated, each of these starts a pattern again and again without completing it.
BAITS = (
    *(
        literal + tail
        for literal in (*places.TRIGGERS, *unnamed.TRIGGERS, *names.STEMS)
        for tail in ("", "A1-", " ", ":", "=x")
    ),
    *(prefix + "A1b" for prefixes in tokens._BY_START.values() for prefix in prefixes),
    *(
        "a,password\n",
        "password: |\n ",
        "name: token\n",
        "<password>",
        "mysql ",
        "eyJ",
        "x://a:b",
        "kind: Secret\ndata:\n",
    ),
    *("a_token=", "token: ", 'token="', '"api_keys": ["', "-----BEGIN PRIVATE KEY-----", "://a:", "/home/ann/", "A"),
    *(
        "a1.",
        "A1b-",
        "Ab1_",
        " ",
        "\n",
        "\x1b[1m/home/ann ",
        "\x1b[1ma\n",
        "1\tpw\n",
        "a" * 59 + " ",
        "A=B1c2D3e4F5g6 ",
    ),
    *("/home/a…1 chars truncated…", "password  a\n", "insert into t (password) values ('", "root ", "a@b.", "1 ", '"'),
)

PERSONAL_BAITS = (
    *("4", "4111 ", "4111111111111111 ", "4111111111111112,", "1 ", "1.", "1-", "+1 ", "+44 20 ", "(0", "00 ", "tel 1"),
    *(
        "a@",
        "a.",
        "a@a.",
        "a@a.aa ",
        "DE89 ",
        "DE89 3704 ",
        "2001:",
        "123-45-",
        "cvv ",
        "cvv,",
        'card,"\n111,"',
        "card  ",
    ),
    *("\\", "%40", "\x1b[", "\x1b[0m1", "\\u0040", "<a:", " ", "\n"),
)
PROSE = """\
Thank you for waiting. I have looked at order 48213377, which was placed on 2025-03-14 at 10:42, and the parcel
left our warehouse two days later. The carrier says that nobody was at home, so it is now at their depot. I can send it
again, or refund the $84.50 to the card that you paid with; a refund takes 3 to 5 working days. Version 4.2.1 of our app
shows where a parcel is, and you can change the address there until the evening before. Which would you like?
"""


def size():
    text = Path(argparse.__file__).read_text() * 120
    values = {name: {"stdout": text[:length]} for name, length in (("small", 100_000), ("large", 10_000_000))}
    medians = interleaved(200, **{name: milliseconds(Gate(Policy()).json, value) for name, value in values.items()})
    yield "a 10 MB value, against a 100 kB one", medians["large"] / medians["small"], 2


def linear():
    gate = Gate(Policy())
    gate.paths.add("/home/ann/shop")

    def growth(bait):
        runs = {str(n): milliseconds(gate.scrubber.scrub, bait * (n // len(bait))) for n in (5_000, 50_000)}
        medians = interleaved(3, **runs)
        return medians["50000"] / medians["5000"]

    yield f"worst of {len(BAITS)} baits at 10 times the length (quadratic: 100)", max(map(growth, BAITS)), 25


def personal():
    """Each text has an email address and a phone number of its own, so that no cache helps."""
    texts = (f"{PROSE * 5}"[:2000] + f" ann{n}@example.com, +44 20 7946 {n:04}" for n in itertools.count())
    gates = {"off": Gate(Policy()), "on": Gate(Policy(personal=True, pseudonym_key="a key for the benchmark"))}

    def gating(gate):
        return lambda: milliseconds(gate.text, next(texts))()

    medians = interleaved(500, **{name: gating(gate) for name, gate in gates.items()})
    yield "ms more for 2 kB of prose, with all personal data and pseudonyms on", medians["on"] - medians["off"], 0.5

    def growth(bait):
        scrub = gates["on"].scrubber.personal.scrub
        runs = {str(n): milliseconds(scrub, f"cvv 123 @ {bait * (n // len(bait))}") for n in (2_000, 20_000)}
        medians = interleaved(3, **runs)
        return medians["20000"] / medians["2000"]

    worst = max(map(growth, PERSONAL_BAITS))
    yield f"worst of {len(PERSONAL_BAITS)} baits for personal data at 10 times the length (quadratic: 100)", worst, 25


def hold():
    """The CPU time of one hook's input with five texts that each fill the bound. The event loop waits that long."""
    Gate(Policy()).json(list(BAITS))  # A pattern is compiled on its first use.
    logging.getLogger("hookspan").disabled = True  # Some of these use up their budget, as they should.

    def milliseconds_for(bait):
        gate = Gate(Policy(personal=True))
        gate.paths.add("/home/ann/shop")
        texts = [str(number) + "\n" + bait * (16_000 // len(bait)) for number in range(5)]
        payload = {"tool_input": {"command": "cat .env"}, "tool_response": texts}
        before = time.thread_time()
        gate.hook_json(gate.hook_input(payload))
        return (time.thread_time() - before) * 1000

    worst = max(BAITS, key=milliseconds_for)
    yield f"longest hold by {len(BAITS)} baits, in ms ({worst[:12]!r})", milliseconds_for(worst), 100

    ordinary = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "privacy" / "ordinary.py"))["ordinary_texts"]()

    def milliseconds_for_ordinary(name):
        gate = Gate(Policy(personal=True))
        before = time.thread_time()
        gate.text(ordinary[name])
        return (time.thread_time() - before) * 1000

    heaviest = max(ordinary, key=milliseconds_for_ordinary)
    yield f"longest hold by an ordinary text, in ms ({heaviest})", milliseconds_for_ordinary(heaviest), 100

    members = [{"name": f"a{number}_key", "value": f"x7Kp2Lm9Qz4Rt8Vw{number}"} for number in range(10_000)]
    before = time.thread_time()
    Gate(Policy()).json(members)
    yield "hold by 10,000 small objects, in ms", (time.thread_time() - before) * 1000, 100


def false_hits():
    root, lines, hits = Path(sysconfig.get_path("stdlib")), 0, 0
    for file in root.rglob("*.py"):
        if not {"test", "tests", "idle_test", "site-packages"}.intersection(file.relative_to(root).parts):
            text = file.read_text(errors="replace")
            lines += text.count("\n")
            hits += secrets.Secrets().scrub(text).count(secrets.REDACTED)
    yield f"redactions in the standard library's {lines:,} lines", hits


def corpus():
    found = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "privacy" / "corpus.py"))
    scrub = secrets.Secrets().scrub
    missed = [found["survives"](secret, scrub(text)) for _, text, secret in found["cases"](found["SECRETS"], 2, 50)]
    masked = [scrub(text) != text for _, text, _ in found["cases"](found["HARMLESS"], 2, 50)]
    yield f"of {len(missed):,} secrets in the corpus, % missed", 100 * sum(missed) / len(missed), 5
    yield f"of {len(masked):,} look-alikes, % masked", 100 * sum(masked) / len(masked), 3
