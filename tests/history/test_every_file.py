"""An import accounts for every file, and loses nothing when logs shrink, workers die or the store is full."""

import json
import os
import shutil
import uuid
from pathlib import Path

import pytest

from history.logs import at, bill, call, imported, prompt, reply, write
from hookspan._home import home
from hookspan.agents import log_files
from hookspan.agents.log_files import zstd
from hookspan.hooks.importing import job as import_job
from hookspan.store.spans import SpanStore
from support import cli, run_python


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "projects" / "shop"
    write(folder / "sound.jsonl", prompt(1, day=9), reply(2, 7, day=9))
    return folder


def compress(path):
    packed = path.with_name(f"{path.name}.zst")
    packed.write_bytes(zstd.compress(path.read_bytes()))
    path.unlink()
    return packed


def stored_turns():
    return len(list(SpanStore().spans("is_turn")))


def codex_log(path, turns):
    def line(seconds, kind, outer="event_msg", **body):
        return {"timestamp": at(seconds), "type": outer, "payload": {"type": kind, **body}}

    lines = [line(0, None, "session_meta", id="c1")]
    for number in range(turns):
        lines += [line(number * 3, "user_message", message=os.urandom(1000).hex())]
        lines += [line(number * 3 + 1, "token_usage_record", response_id=f"r{number}", usage={"output_tokens": 10})]
        lines += [line(number * 3 + 2, "task_complete")]
    return write(path, *lines)


ODD_FILES = {
    "it is empty": lambda path: path.touch(),
    "it is not a regular file": os.mkfifo,
    "it is a link that cannot be followed (No such": lambda path: path.symlink_to("gone"),
    "it is a link that cannot be followed (Too many": lambda path: path.symlink_to(path),
    "it is the same file as": lambda path: path.symlink_to("sound.jsonl"),
    "it holds no conversation": lambda path: write(path, {"type": "summary"}),
    "it has no turn": lambda path: write(path, prompt(1, timestamp="never")),
}


@pytest.mark.parametrize("reason", ODD_FILES)
def test_an_odd_file_is_named_with_its_reason(logs, reason):
    ODD_FILES[reason](logs / "odd.jsonl")
    assert f"odd.jsonl was skipped: {reason}" in imported(logs)
    assert bill() == {"sound": 7}


RESAVED = {
    "with a BOM and CRLF": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "as UTF-16": lambda data: data.decode().encode("utf-16"),
    "as big-endian UTF-16": lambda data: b"\xfe\xff" + data.decode().encode("utf-16-be"),
    "with the zeros of a crash": lambda data: data.replace(b"\n", b"\n" + bytes(4096), 1),
}


@pytest.mark.parametrize("how", RESAVED)
def test_a_resaved_log_reads_like_a_clean_one(tmp_path, how):
    log = write(tmp_path / "s1.jsonl", prompt(0, "Go up."), reply(1, 5))
    data = log.read_bytes().replace(b"up", "上".encode())  # In UTF-16, one of its bytes is that of a new line.
    log.write_bytes(RESAVED[how](data))
    assert "skipped" not in imported(log)
    assert bill() == {"s1": 5}
    (turn,) = SpanStore().spans("is_turn")
    assert turn.attributes["input.value"] == "Go 上."


def test_a_shorter_copy_and_an_archive_are_named(logs):
    write(logs.parent / "other" / "sound.jsonl", prompt(1, day=9))
    write(logs / "old.jsonl.gz", "x")
    output = imported(logs.parent)
    assert "other/sound.jsonl was skipped: it is taken for a copy of" in output
    assert "old.jsonl.gz was skipped: it must be unpacked first" in output


def test_linked_folders_are_entered_once(logs, tmp_path):
    write(tmp_path / "elsewhere" / "far.jsonl", prompt(1), reply(2, 30))
    (logs.parent / "linked").symlink_to(tmp_path / "elsewhere")
    (logs.parent / "unplugged").symlink_to(tmp_path / "disk")
    (logs / "circle").symlink_to(logs.parent)
    assert "unplugged was skipped: it is a link that cannot be followed" in imported(logs.parent)
    assert bill() == {"sound": 7, "far": 30}


def test_a_log_that_cannot_be_opened_is_named_and_tried_again(logs, monkeypatch):
    locked = write(logs / "locked.jsonl", prompt(1), reply(2, 30))
    really_open = log_files._open
    opened = []

    def fail_the_second_time(path):
        opened.append(path)
        if path == locked and opened.count(path) == 2:
            raise OSError(5, "Input/output error", str(path))
        return really_open(path)

    monkeypatch.setattr(log_files, "_open", fail_the_second_time)
    assert "locked.jsonl could not be read (Input/output error)" in imported(logs)
    assert bill() == {"sound": 7}
    imported(logs)
    assert bill() == {"sound": 7, "locked": 30}


def test_a_fault_of_ours_in_one_session_spares_the_rest(logs, monkeypatch):
    write(logs / "cursed.jsonl", prompt(1), reply(2, 30))
    really_keep = import_job.keep_what_is_new

    def keep(timeline, session, *more):
        if session.id == "cursed":
            raise RuntimeError
        really_keep(timeline, session, *more)

    monkeypatch.setattr(import_job, "keep_what_is_new", keep)
    assert "cursed.jsonl was skipped: it could not be read (RuntimeError)" in imported(logs)
    assert bill() == {"sound": 7}


def test_a_log_with_placeholder_ids_and_times_is_imported(logs):
    turn = [prompt(1, uuid="x", promptId="x"), {"type": "system", "subtype": "turn_duration", "timestamp": at(1)}]
    write(logs / "same.jsonl", *turn, *turn, *turn, turn[0], reply(1, 30, id="x", uuid="x"))
    assert "skipped" not in imported(logs)
    assert (bill(), stored_turns()) == ({"sound": 7, "same": 30}, 5)


def test_bad_bytes_cost_nothing_and_an_endless_line_only_itself(logs, monkeypatch):
    monkeypatch.setattr(log_files, "_LONGEST_LINE", 1000)
    log = write(logs / "s1.jsonl", prompt(1), reply(2, 30, "cafX"), reply(3, 1, "long" * 900), reply(4, 500))
    log.write_bytes(log.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert "s1.jsonl: skipped line 3, which" in imported(logs)
    assert bill()["s1"] == 530


def test_a_compressed_log_counts_once_whenever_it_was_compressed(tmp_path):
    log = codex_log(tmp_path / "sessions" / "rollout.jsonl", turns=2)
    text = log.read_text()
    packed = compress(log)
    assert "Imported 2 turns" in imported(packed)
    log.write_text(text)
    assert "Nothing is new" in imported(log.parent)
    log.unlink()
    assert "lost lines" not in imported(log.parent)
    assert bill() == {"c1": 20}


def test_a_damaged_compressed_log_gives_what_it_has_and_is_named(logs):
    packed = compress(codex_log(logs / "cut.jsonl", turns=200))
    packed.write_bytes(packed.read_bytes()[:-1000])
    (logs / "noise.jsonl.zst").write_bytes(b"no frame")
    output = imported(logs)
    assert "cut.jsonl.zst is damaged" in output
    assert "noise.jsonl.zst is damaged, and nothing after line 0" in output
    assert 0 < bill()["c1"] < 2000


TURNS = [prompt(1), *call(2, "ls", output=1), reply(4, 20), prompt(10), *call(11, "ls", 300, "t2"), reply(13, 4000)]


@pytest.mark.parametrize("left", [slice(4), slice(6), slice(2, None), slice(0)], ids=["turn", "mid", "head", "all"])
def test_the_bill_stays_when_a_log_loses_lines_and_grows_with_what_is_new(logs, left):
    log = write(logs / "s1.jsonl", *TURNS)
    imported(logs)
    write(log, *TURNS[left], prompt(20), reply(21, 50_000))
    assert "has lost lines since it was imported" in imported(logs)
    assert (bill()["s1"], stored_turns()) == (54_321, 4)
    write(log, *TURNS, prompt(20), reply(21, 50_000), prompt(30), reply(31, 600_000))
    assert "lost lines" not in imported(logs)
    assert (bill()["s1"], stored_turns()) == (654_321, 5)


def test_a_log_that_shrinks_after_an_earlier_release_imported_it_is_known_by_its_size(logs):
    log = write(logs / "s1.jsonl", *TURNS)
    imported(logs)
    with SpanStore().database.writing() as db:
        db.execute("DELETE FROM seen_in_logs")
    write(log, *TURNS[:4])
    assert "has lost lines" in imported(logs)
    assert bill()["s1"] == 4321


def test_exit_totals_do_not_bill_lost_responses_again(logs):
    log = write(logs / "s1.jsonl", prompt(1), reply(2, 20))
    imported(logs)
    both = {"inputTokens": 200, "outputTokens": 320, "cacheReadInputTokens": 2000, "costUSD": 0.006}
    write(log, prompt(10), reply(11, 300), {"type": "cost-state", "modelUsage": {"claude-sonnet-4-5": both}})
    imported(logs)
    assert bill()["s1"] == 320


@pytest.mark.parametrize("lost", ["s1.jsonl", "s1/subagents/agent-a.jsonl"])
def test_the_bill_stays_when_one_of_a_sessions_logs_is_deleted(logs, lost):
    write(logs / "s1.jsonl", prompt(1), reply(9, 1))
    write(logs / "s1" / "subagents" / "agent-a.jsonl", prompt(3), reply(4, 20))
    imported(logs)
    (logs / lost).unlink()
    imported(logs)
    assert bill()["s1"] == 21


def test_an_orphaned_subagent_counts_once_when_its_session_turns_up(logs):
    write(logs / "s1" / "subagents" / "agent-a.jsonl", prompt(3), reply(4, 20))
    imported(logs)
    assert bill()["s1"] == 20
    write(logs / "s1.jsonl", prompt(1), reply(9, 1))
    imported(logs)
    assert (bill()["s1"], stored_turns()) == (21, 2)


KILLED_WORKER = """
    import multiprocessing, os, signal, sys
    from hookspan.cli import app_with
    from hookspan.hooks.importing import workers
    from hookspan.hooks.importing import job as import_job

    def keep(timeline, session, *more):
        if session.id == "huge":
            os.kill(os.getpid(), signal.SIGKILL)
        really_keep(timeline, session, *more)

    multiprocessing.set_start_method("fork")
    really_keep, import_job.keep_what_is_new = import_job.keep_what_is_new, keep
    workers._WORTH_A_PROCESS = 1
    app_with(["import", "usage"])(["import", sys.argv[1]])
"""


def test_a_session_whose_worker_is_killed_is_named_and_the_rest_is_imported(logs):
    write(logs / "huge.jsonl", prompt(1), reply(2, 30))
    done = run_python(KILLED_WORKER, logs)
    assert "huge.jsonl was skipped: its worker was killed, most likely by the system for lack of memory" in done.stderr
    assert (done.returncode, "Traceback" in done.stderr, bill()) == (1, False, {"sound": 7})
    imported(logs)
    assert bill() == {"sound": 7, "huge": 30}


def wordy(seconds, replies=1):
    words = "a few words " * 1000
    return [prompt(seconds), *(reply(seconds + 1, 1, words, id=f"{seconds} {each}") for each in range(replies))]


def test_what_the_cap_pruned_is_said_and_comes_back_when_the_cap_is_raised(logs, monkeypatch, collector):
    monkeypatch.setenv("HOOKSPAN_STORE_MAX_MB", "1")
    write(logs / "s1.jsonl", *(line for number in range(40) for line in wordy(number * 3)))
    output = imported(logs, "--endpoint", collector.url)
    said = f"cap, now 1 MB, has pruned the traces of {41 - stored_turns()} imported turns"
    assert (said in output, 0 < stored_turns() < 41) == (True, True)
    output = imported(logs, "--endpoint", collector.url)
    assert ("Nothing is new" in output, said in output) == (True, True)
    monkeypatch.setenv("HOOKSPAN_STORE_MAX_MB", "5")
    assert "pruned" not in imported(logs, "--endpoint", collector.url)
    assert (stored_turns(), bill()["s1"], len(collector.spans)) == (41, 40, 82)


def test_a_turn_that_is_over_the_cap_by_itself_leaves_the_others(logs, monkeypatch):
    monkeypatch.setenv("HOOKSPAN_STORE_MAX_MB", "1")
    write(logs / "s1.jsonl", *wordy(1), *wordy(10, replies=100), *wordy(20))
    assert "has pruned the traces of 1 imported turn." in imported(logs)
    assert (stored_turns(), bill()["s1"]) == (3, 102)


class TestBillOnly:
    def test_it_stores_no_content_and_a_plain_import_adds_the_traces(self, logs):
        write(logs / "s1.jsonl", prompt(1, "Zebra?"), *call(2, "echo zebra", failed=True), reply(4, 20, "Zebra."))
        assert "Imported the bill of 2 turns from 2 sessions." in imported(logs, "--bill-only")
        assert "Nothing is new" in imported(logs, "--bill-only")
        on_disk = b"".join(path.read_bytes() for path in Path(home()).rglob("*") if path.is_file())
        assert (bill()["s1"], stored_turns(), b"ebra" in on_disk) == (21, 0, False)
        assert "Imported 2 turns" in imported(logs)
        assert "Nothing is new" in imported(logs)
        assert (bill()["s1"], stored_turns()) == (21, 2)

    def test_it_leaves_the_trace_of_a_turn_that_has_grown(self, logs):
        log = write(logs / "s1.jsonl", prompt(1), *call(2, "make"))
        imported(logs)
        before = list(SpanStore().spans("1"))
        write(log, reply(4, 20), mode="a")
        imported(logs, "--bill-only")
        assert (bill()["s1"], list(SpanStore().spans("1"))) == (21, before)
        imported(logs)
        assert (bill()["s1"], len(list(SpanStore().spans("1")))) == (21, len(before) + 1)

    def test_a_fork_counts_once(self, logs):
        shutil.copy(logs / "sound.jsonl", logs / "fork.jsonl")
        write(logs / "fork.jsonl", prompt(10, day=9), reply(11, 50, day=9), mode="a")
        for flags in ["--bill-only"], []:
            imported(logs, *flags)
            assert bill() == {"sound": 7, "fork": 50}

    def test_what_is_forgotten_after_it_gets_no_trace(self, logs):
        imported(logs, "--bill-only")
        assert cli("forget", "--session", "sound", "--yes").exit_code == 0
        for flags in [], ["--bill-only"]:
            imported(logs, *flags)
            assert (bill(), stored_turns()) == ({None: 7}, 0)

    def test_it_has_nothing_to_send(self, logs):
        done = cli("import", logs, "--bill-only", "--send")
        assert (done.exit_code, "--bill-only makes no traces" in done.stderr) == (1, True)


def test_a_renamed_log_is_known_by_the_id_in_its_lines(tmp_path):
    ids = [str(uuid.UUID(int=day)) for day in (1, 2)]
    for day, name in (1, "a/transcript.jsonl"), (2, "b/transcript.JSONL"):
        lines = prompt(1, day=day, sessionId=ids[day - 1]), reply(2, day, day=day, sessionId=ids[day - 1])
        write(tmp_path / "logs" / name, *lines)
    imported(tmp_path / "logs")
    assert bill() == {ids[0]: 1, ids[1]: 2}


@pytest.mark.parametrize(
    "said",
    [
        "Full output saved to: /srv/Acme Corp/projects/-home-ann-shop/{session}/tool-results/b1.txt",
        "Output is being written to: /srv/Acme Corp/claude-1000/-home-ann-shop/{session}/tasks/b1.output",
        "output_file: /srv/Acme Corp/claude-0/-home-ann-shop/{session}/tasks/a1.output",
    ],
)
def test_the_clis_own_folders_are_scrubbed_from_a_copied_log(logs, said):
    request, result = call(2, "ls")
    result["message"]["content"][0]["content"] = [{"type": "text", "text": said.format(session=uuid.UUID(int=1))}]
    write(logs / "s1.jsonl", prompt(1), request, result, reply(4, 20))
    imported(logs)
    stored = json.dumps([span.attributes for span in SpanStore().spans("1")])
    assert ("Acme" in stored, said[:10] in stored) == (False, True)
