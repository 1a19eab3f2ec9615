"""Recorded runs of the real CLI, played through each way in with no binary."""

import json
from collections import Counter
from functools import cache, partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookspan.hooks.importing import job as import_job
from hookspan.hooks.importing import shelf
from hookspan.privacy.allowlist import INPUT
from hookspan.store.spans import SpanStore
from hookspan.store.usage import Selection, usage_by
from oracle.play import bills_by_grouping
from recorded import agreement, recorder, snapshots
from recorded.recording import Recording
from recorded.runs import RUNS
from recorded.through_commands import command_output, spans_in, store_of, through_hooks, through_import
from recorded.ways import WAYS
from support import tree

ROOT_LENGTH = 140
WARNS = {"broken-guards": pytest.mark.logs}
each_run = pytest.mark.parametrize("name", [pytest.param(name, marks=WARNS.get(name, ())) for name in RUNS])
each_way = pytest.mark.parametrize("way", WAYS)
pytestmark = pytest.mark.filterwarnings("ignore:can_use_tool will not be invoked")  # A guard asks, so it is.


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    """Lays a recording out in a new folder."""

    def lay_out(name):
        # Results share their tokens by their lengths, and some hold this path. So it has one length everywhere.
        folder = tmp_path_factory.mktemp("run")
        root = folder / "padding".ljust(ROOT_LENGTH - len(f"{folder}/"), "g")
        root.mkdir()
        return Recording(name, root)

    return lay_out


@pytest.fixture(scope="module")
def replayed(fresh):
    """Gives the recording and its spans. Each run is played once through each way, for all the tests."""

    @cache
    def replay(name, way):
        recording = fresh(name)
        return recording, WAYS[way](recording, {"content": recording.scenario.content})

    return replay


@each_way
@each_run
def test_a_trace_is_as_in_its_snapshot(name, way, replayed, request):
    recording, spans = replayed(name, way)
    snapshot = snapshots.snapshot_of(spans, recording)
    path = snapshots.FOLDER / f"{name}.{way}.txt"
    if request.config.getoption("rewrite_snapshots"):
        path.write_text(snapshot, encoding="utf-8")
    assert spans
    assert snapshot == path.read_text(encoding="utf-8"), "If the change is meant, run with --rewrite-snapshots."


@each_run
def test_a_recording_is_of_its_scenario(name, replayed):
    recording, _ = replayed(name, "import")
    assert recording.scenario == RUNS[name], "The scenario has changed. Record it again: nox -s record"


def test_no_recording_or_snapshot_is_left_over():
    assert {path.stem for path in recorder.FRAMES.iterdir()} == set(RUNS)
    assert {path.stem for path in snapshots.FOLDER.iterdir()} == {f"{name}.{way}" for name in RUNS for way in WAYS}


@each_run
class TestTruth:
    @each_way
    def test_a_trace_is_what_the_witnesses_saw(self, name, way, replayed):
        recording, spans = replayed(name, way)
        assert recording.faults_in(traces={way: spans}) == []

    @pytest.mark.parametrize("way", ["client", "hooks"])
    def test_an_import_after_a_live_way_stores_and_bills_each_turn_once(self, name, way, replayed):
        recording, live_spans = replayed(name, way)
        if way == "client":
            store_of(recording).add(live_spans)
        command_output(recording, "import", "--bill-only")
        first_bill = bills_by_grouping(store_of(recording).path.parent)
        spans = through_import(recording, {"content": recording.scenario.content})
        assert bills_by_grouping(store_of(recording).path.parent) == first_bill
        bill = json.loads(command_output(recording, "usage", "--json"))
        assert recording.faults_in(overlaps={f"{way}, then import": (spans, bill)}) == []

    def test_a_bill_first_and_a_turn_at_a_time_make_no_difference(self, name, replayed, fresh, monkeypatch):
        plain, _ = replayed(name, "import")
        monkeypatch.setattr(import_job, "_FITS_IN_MEMORY", 0)
        monkeypatch.setattr(shelf, "_ENTRIES_AT_A_TIME", 1)
        monkeypatch.setattr(shelf, "_RESPONSES_AT_A_TIME", 1)
        recording = fresh(name)
        command_output(recording, "import", "--bill-only")
        assert spans_in(recording) == []
        first_bill = bills_by_grouping(store_of(recording).path.parent)
        assert first_bill == bills_by_grouping(store_of(plain).path.parent)
        spans = through_import(recording, {"content": recording.scenario.content})
        assert bills_by_grouping(store_of(recording).path.parent) == first_bill
        snapshot = (snapshots.FOLDER / f"{name}.import.txt").read_text(encoding="utf-8")
        assert snapshots.snapshot_of(spans, recording) == snapshot

    def test_the_ways_in_agree(self, name, replayed):
        traces = {way: replayed(name, way)[1] for way in WAYS}
        if RUNS[name].ending != "closes":
            del traces["client"]  # The CLI works on without it.
        assert list(agreement.disagreements(name, traces)) == []


HOOKS_ALONE = {
    "calls": """
        invoke_agent claude
          execute_tool Bash !exit_code
          execute_tool Write
          execute_tool Bash
          execute_tool Read
          execute_tool Read !tool_error
    """,
    "background-work": """
        invoke_agent claude
          execute_tool Agent
            invoke_agent general-purpose
              execute_tool Bash
          execute_tool Bash
          invoke_agent claude
          invoke_agent claude
    """,
}


@pytest.mark.parametrize("name", HOOKS_ALONE)
def test_hooks_alone_give_the_turns_and_the_calls_that_ran(name, fresh):
    recording = fresh(name)
    recording.lose_the_logs()
    spans = through_hooks(recording, {})
    assert outline(spans) == tree(HOOKS_ALONE[name])


@pytest.mark.parametrize("name", ["calls", "nested-subagents", "background-work", "skills"])
def test_a_clients_parts_add_up_with_no_transcript(name, fresh):
    recording = fresh(name)
    recording.lose_the_logs()
    faults = recording.faults_in(traces={"client": WAYS["client"](recording, {})})
    assert [fault for fault in faults if "parts do not add up" in fault] == []


def outline(spans):
    lines = []
    for depth, span in snapshots.in_tree_order(spans):
        failure = f" !{span.attributes['error.type']}" if span.failed else ""
        lines.append("  " * depth + span.name + failure)
    return lines


def test_with_content_off_a_woken_turn_keeps_its_origin(fresh):
    recording = fresh("background-work")
    recording.lose_the_logs()
    spans = through_hooks(recording, {"content": False})
    first, *later = [span.attributes["hookspan.turn.origin"] for span in spans if span.is_turn]
    assert (first, set(later)) == ("user", {"task-notification"})


POLICIES = st.fixed_dictionaries(
    {
        "version": st.sampled_from([1, 2]),
        "content": st.booleans(),
        "deny_fields": st.lists(st.sampled_from(list(INPUT)[:24]), max_size=6),
        "private_tools": st.lists(st.sampled_from(["Bash", "Agent", "*"]), max_size=2),
        "redact": st.lists(st.sampled_from([r"\d{8}", r"\d", "task", "[a-f0-9]{6}", "<", "Agent|Bash"]), max_size=3),
        "max_bytes": st.sampled_from([64, 100, 16_384]),
    }
)


@pytest.mark.parametrize("name", ["calls", "background-work"])
@pytest.mark.parametrize(("way", "has_logs"), [*((way, True) for way in WAYS), ("hooks", False)])
def test_no_policy_changes_a_traces_shape(name, way, has_logs, fresh):
    through = WAYS[way]
    if way == "hooks":
        through = partial(through_hooks, flushes_by_hand=True)  # A follower's many flushes would take too long.

    def shape_under(policy):
        recording = fresh(name)
        if not has_logs:
            recording.lose_the_logs()
        return shape(through(recording, policy))

    usual = shape_under({})

    @settings(max_examples=5)
    @given(POLICIES)
    def check(policy):
        assert shape_under(policy) == usual

    check()


def shape(spans):
    """Each span's depth, times and outcome. Its name may lose a word to the policy."""
    return [
        (depth, span.start, span.end, span.failed, span.attributes.get("hookspan.tool.outcome"))
        for depth, span in snapshots.in_tree_order(spans)
    ]


@each_way
@pytest.mark.parametrize(
    "name", ["background-work", "continued-subagent", "fork-and-workflow", "nested-subagents", "skills"]
)
def test_the_bill_gives_each_subagent_what_its_spans_show(replayed, name, way, tmp_path):
    _, spans = replayed(name, way)
    store = SpanStore(tmp_path)
    store.add(spans)
    subagents = {span.span_id for span in spans if "gen_ai.agent.id" in span.attributes}
    shown = Counter()
    for span in spans:
        if span.parent_id in subagents:
            shown[span.attributes["gen_ai.agent.name"]] += span.attributes.get("gen_ai.usage.input_tokens", 0)
    billed = {row["group"]: row["input_tokens"] for row in usage_by(store.database, "subagent", Selection())}
    assert sum(billed.values()) == sum(s.attributes.get("gen_ai.usage.input_tokens", 0) for s in spans if s.is_turn)
    billed.pop(None, None)
    assert billed == +shown
    skills = {row["group"] for row in usage_by(store.database, "skill", Selection())}
    assert skills | {None} == {span.attributes.get("hookspan.skill.name") for span in spans}
