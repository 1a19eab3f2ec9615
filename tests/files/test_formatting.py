"""Formatting changes no author. In these files, each name with `agent` in it is on a line that the agent writes."""

import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from files.repo import blame
from hookspan.files.lines import fingerprints
from hookspan.files.reflow import carried

LONG = ", ".join(f"WHO_argument_{number}" for number in range(6))
PYTHON = f"""
import WHO
def WHO_total( cart,tax = .5 ):
  WHO = compute({LONG})
  if (WHO and {LONG.replace(",", " and")}): return {{'WHO':0XAB, 'it\\'s':(WHO+1)*2}}
  WHO_joined = call(WHO,
        WHO_other)
  return WHO_a + \\
      WHO_b
"""
JAVASCRIPT = f"""
import {{WHO}} from 'WHO'
function WHOTotal(cart){{ const WHO = compute({LONG})
  WHO.map(x => x.WHO*1.50).filter(WHO => WHO && cart || WHO).forEach(WHO => console.log('WHO', WHO, cart, WHO))
  return {{'WHO': WHO,
     'WHO2': 2}} }}
"""
FORMATTERS = {
    "ruff": ("py", PYTHON, [sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache"]),
    "prettier": ("js", JAVASCRIPT, [shutil.which("prettier"), "--write"]),
}


@pytest.mark.parametrize("who", ["person", "agent", "person, with a rename"])
@pytest.mark.parametrize("formatter", ["ruff", pytest.param("prettier", marks=pytest.mark.binary)])
def test_a_real_formatter_changes_no_author_and_an_edit_still_counts(repo, agent, formatter, who):
    ending, code, command = FORMATTERS[formatter]
    if command[0] is None:
        pytest.skip("`nox` installs prettier")
    file = repo.path / f"a.{ending}"
    file.write_text(code.replace("WHO", "mine"))
    agent.begin("call")
    file.write_text(file.read_text() + code.replace("WHO", "agent"))
    agent.end("call")
    before = file.read_text()
    repo.sh("git add -A; git commit -qm work")
    file = file.rename(file.with_stem("b")) if "rename" in who else file
    agent.begin("format") if who == "agent" else None
    subprocess.run([*command, file], check=True, capture_output=True)
    agent.end("format")
    assert file.read_text().count("\n") > before.count("\n") + 15
    lines = blame(file)
    border = next(place for place, line in enumerate(lines) if "agent" in line["text"])
    written = [(place >= border, line) for place, line in enumerate(lines) if line["text"]]
    assert [line["tool_call_id"] for _, line in written] == ["call" if is_agents else None for is_agents, _ in written]
    file.write_text(file.read_text().replace("agent_argument_3,", "edited,"))
    assert [
        line["text"].strip() for line, was in zip(blame(file), lines, strict=True) if line["author"] != was["author"]
    ] == ["edited,"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(a, b)", "f(a)"),
        ("f(a, b)", "f(b, a)"),
        ("x = a + b", "x = a - b"),
        ("x = (a + b) * c", "x = a + b * c"),
        ("if (a or b) and c:", "if a or b and c:"),
        ("x = f", "x = f()"),
        ("class A(B):", "class A:"),
        ("color: #fff", "color: #ffe"),
        ("x = f(g(a), b)", "x = f(g(a, b))"),
        ('x = "1"', "x = 1"),
        ("x = 1.5", "x = 15.0"),
        ('say("Hello world")', 'say("Hello, world")'),
        ("x = 1  # Why.", "x = 1"),
    ],
)
def test_a_small_edit_is_no_formatting(old, new):
    assert carried(*(fingerprints(f"top\n{line}\nend\n".encode()) for line in (old, new))) == {0: 0, 2: 2}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Cart():", "class Cart:"),
        ("x = u'it'", 'x = "it"'),
        ("x = new Cart;", "x = new Cart();"),
        ("type A = B | C;", "type A =\n  | B\n  | C;"),
        ("<p>Hello <b>you</b></p>", '<p>Hello{" "}\n<b>you</b></p>'),
        ("a { color: #FFF; top: .5em }", "a {\n  color: #fff;\n  top: 0.5em;\n}"),
        ("|-|:-:|", "| ---- | :--: |"),
    ],
)
def test_what_ruff_and_prettier_respell_is_formatting(old, new):
    places = carried(*(fingerprints(f"top\n{line}\nend\n".encode()) for line in (old, new)))
    assert [places.get(place) for place in range(1, new.count("\n") + 2)] == [1] * (new.count("\n") + 1)


CALLS = st.lists(st.lists(st.sampled_from(["a", "b", "Qtext hereQ", "c + 1"]), max_size=4), min_size=1, max_size=12)


@given(CALLS, st.randoms(use_true_random=False))
def test_each_piece_of_a_restyled_line_is_traced_to_that_line(calls, random):
    def styled():
        lines = []
        for number, arguments in enumerate(calls):
            gap = random.choice([" ", "\n    ", "\n\t"])
            edge = gap if gap != " " and arguments else ""
            text = (
                f"f{number % 2}({edge}{f',{gap}'.join(arguments)}{random.choice(['', ',']) if edge else ''}{edge[:1]})"
            )
            text = text.replace("Q", random.choice("'\"")).replace(" + ", random.choice(["+", " + "]))
            lines += [(number, line) for line in (text + random.choice(["", ";"])).split("\n")]
        return [number for number, _ in lines], fingerprints("\n".join(line for _, line in lines).encode())

    (old_numbers, old), (new_numbers, new) = styled(), styled()
    places = carried(old, new)
    assert [old_numbers[places[place]] for place in range(len(new))] == new_numbers
