"""What `show --html` says, where no browser is needed to tell."""

import html as entities
import re

import pytest

from history.logs import call, imported, prompt, reply, write
from hookspan._process import this_process
from hookspan.views.page.diffs import take_diff
from hookspan.views.page.passages import Piece, passage
from hookspan.views.page.terminal import drawn
from support import cli
from views.stored import JSON_FILE, Trace, a_bit_of_everything, html, one_failure_among


def words(page):
    body = page.partition("<main>")[2].partition("</main>")[0]
    return " ".join(entities.unescape(re.sub("<[^>]*>", " ", body)).split())


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("10%\r50%\r100%\ndone", "100%\ndone"),
        ("a\r\nb\r\r\n", "a\nb"),
        ("\x1b[32m10%\r100%\r\x1b[K\x1b[0m\nplain", "<green>100%</>\nplain"),
        ("\x1b[1;31ma\nb\x1b[0m c", "<bold red>a</>\n<bold red>b</> c"),
        ("\x1b[38;5;226ma\x1b[38;2;0;0;60mb", "<yellow>a</><blue>b</>"),
        ("\x1b[8;30;40mhidden\x1b[0m \x1b[97mwhite", "hidden white"),
        ("\x1b[41;97mFAIL\x1b[0m", "<red marked>FAIL</>"),
        ("\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\x1b[2J\x1b[?25l", "link"),
        ("N\x08NAME", "NAME"),
        (f"\x1b[{'9' * 5000}ma", "a"),
        ("[bold]a[/]\tb\x1b[0m", "[bold]a[/]\tb"),
    ],
)
def test_output_is_drawn_as_a_terminal_would(output, expected):
    pieces = [f"<{piece.style}>{piece.text}</>" if piece.style else piece.text for piece in drawn(output)]
    assert "".join(pieces) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"old_string": "a\nb\n", "new_string": "a\nc\n"}, " a\n-b\n+c\n"),
        ({"oldString": "a", "newString": ""}, "-a\n"),
        ({"old_str": "a", "new_str": "a\n"}, " a\n+\n"),
        ({"content": "a\n\nb\n"}, "+a\n+\n+b\n"),
        ({"edits": [{"old_string": "a", "new_string": "b", "all": True}]}, " Edit 1 of 1, all: True\n-a\n+b\n"),
        ({"command": "*** Begin Patch\n*** Update File: f\n-a\n+b\n*** End Patch\n"}, " *** Update File: f\n-a\n+b\n"),
    ],
)
def test_a_change_to_a_file_is_a_diff(arguments, expected):
    arguments = arguments | {"path": "f"}
    assert "".join(line.sign + line.text for line in take_diff(arguments)) == expected
    assert arguments == {"path": "f"}


@pytest.mark.parametrize("shows_end", [False, True])
@pytest.mark.parametrize("text", ["line\n" * 400, "x" * 9000, "\n" * 90, "a" * 1999 + "\n" + "b" * 2000])
def test_folding_loses_nothing(text, shows_end):
    folded = passage("", [Piece(text[:7], "red"), Piece(text[7:])], shows_end=shows_end)
    pieces = folded.folded + folded.shown if shows_end else folded.shown + folded.folded
    assert folded.folded
    assert "".join(piece.text for piece in pieces) == text


def test_a_command_cannot_hide_a_part_of_itself():
    trace = Trace()
    trace.call(trace.turn(), {"command": "rm -rf build #\recho \x1b[8mhello"})
    trace.store()
    assert r"Command rm -rf build #\recho \x1b[8mhello" in words(html())


def test_details_show_json_that_an_agent_met_as_it_was():
    trace = Trace()
    trace.call(trace.turn('{"n": 1.10}'), {"flag": "true", "other": True}, JSON_FILE)
    trace.store()
    shown = cli("show", "--details").stdout
    for line in [*JSON_FILE.split("\n"), 'input.value = {"n": 1.10}', 'flag: "true"', "other: true"]:
        assert line in shown


def test_every_link_has_its_row():
    for fill in a_bit_of_everything, lambda: one_failure_among(300):
        fill()
    page = html("session-1")
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)
    assert "Cost $5.00 Time 13.5 min in 4 turns Tool calls 307 3 failed, 1 unknown" in words(page)
    assert page.count('class="miss"') == 2
    assert 'id="findings"' in page


def test_figures_that_are_not_exact_say_so(tmp_path):
    imported(write(tmp_path / "logs" / "s1.jsonl", prompt(1), *call(2, "ls"), reply(5, 1, stop=None)))
    said = words(html())
    assert re.search(r"Cost ~\$0\.\d+\+ estimated, or more", said)
    assert "Imported from the agent's log." in said
    assert re.search(r"Bash ls ~1\.00 s", said)


def test_a_running_turn_has_cost_at_least_what_its_calls_did():
    trace = Trace()
    process = list(this_process())
    trace.chat(trace.turn(answer=None, attributes={"hookspan.cost.usd": None}, process=process))
    trace.store()
    assert "Still running Cost $0.0200+ or more" in words(html())


def test_a_turn_with_no_content_and_a_broken_guard_says_both():
    trace = Trace()
    trace.chat(trace.turn(None, None, attributes={"hookspan.hook.broken_guards": ["PreToolUse a.py missing"]}))
    trace.store()
    top = words(html()).partition("Turn 1")[0]
    assert "Finished guards that cannot work: PreToolUse a.py missing" in top
    assert "No prompts, commands or outputs were recorded." in top


def test_spans_with_no_turn_are_shown_however_deep_they_go():
    trace = Trace()
    parent = None
    for number in range(1200):
        parent = trace.add(f"step-{number}", parent)
    trace.store()
    assert "step-1199" in words(html())


def test_a_huge_session_is_cut_down_but_keeps_its_failure_whole():
    trace = Trace()
    turn = trace.turn()
    for number in range(3100):
        trace.call(turn, {"command": f"cat {number}"}, "word " * 2000)
    trace.call(turn, {"command": "make"}, "first " + "word " * 2000 + "last", failed=True)
    trace.store()
    page = html()
    assert len(page) < 7_000_000  # The outputs alone have 31 MB.
    assert "first " + "word " * 1000 in page
    assert "To keep this page small" in page


@pytest.mark.parametrize(
    ("lengths", "widths", "marked"),
    [
        ([10, 20, 3600], [25, 50, 50], 1),
        ([3000, 10, 20, 20, 6000], [25, 25, 50, 50, 50], 2),
        ([10, 20, 100], [5, 10, 50], 0),
        ([10, 1000], [0.5, 50], 0),
    ],
)
def test_a_few_very_long_turns_do_not_make_slivers_of_the_rest(lengths, widths, marked):
    trace = Trace()
    for seconds in lengths:
        trace.call(trace.turn(seconds=seconds), {"command": "ls"}, seconds=seconds / 2)
        trace.now += seconds
    trace.store()
    summary, _, turns = html().partition('<section class="turn"')
    assert list(map(float, re.findall(r"%;width:([\d.]+)%", turns))) == widths
    assert turns.count("a full bar is") == marked
    listed = re.findall(r"%;width:([\d.]+)%", summary.partition('id="turns"')[2])
    assert list(map(float, listed)) == [round(100 * each / max(lengths), 1) for each in lengths]
