"""`hookspan forget` and `keep_days`. What is forgotten is looked for in the bytes and the names of all our files."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone

import pytest
from typer.testing import CliRunner

from agents.support import PROMPT, STOP, TURN, configure, flush, flushed, home, received
from files.repo import Agent, Repo, blame, by
from history.logs import at, bill, call, imported, prompt, reply, write
from history.test_overlap import DEAD, nanoseconds
from hookspan._process import this_process
from hookspan.cli import app_with
from hookspan.files.watch import Watch
from hookspan.forgetting.erasing import Eraser
from hookspan.forgetting.expiry import expire
from hookspan.hooks import flush as flushing
from hookspan.hooks import spool
from hookspan.privacy import Policy, withheld
from hookspan.privacy.pseudonyms import user_pseudonym
from hookspan.store.spans import SpanStore, StoredSpan
from hookspan.testing import Reply
from oracle.play import play
from oracle.scenario import Call, Response, Scenario, Turn
from support import ask, bash, cli, run_python
from test_formats import FORMATS, restore

ANN = "ann-4711"
TALK = "talk-0815"
SECRET = "my-rash-itches"
LOGGED = [prompt(1, SECRET), *call(2, f"echo {SECRET}", output=20), reply(30, 300, SECRET)]
LATER = [prompt(100, "Something new."), reply(101, 7)]


def holding(*markers):
    """The files that have one of the markers, as it is or in hex."""
    forms = [form for marker in markers for form in (marker.encode(), marker.encode().hex().encode())]
    files = [path for path in home().rglob("*") if path.is_file()]
    return sorted(path.name for path in files if any(form in bytes(path) + path.read_bytes() for form in forms))


def forget(*arguments):
    done = cli("forget", *arguments, "--yes")
    assert done.exit_code == 0, done.output
    return done.output


def span(id_, parent=None, start=0, end=31, trace="a", process=None, **attributes):
    times = nanoseconds(start), nanoseconds(end)
    return StoredSpan(trace * 32, id_, parent, id_, *times, attributes=attributes, process=process)


def turn(id_="turn", user=ANN, conversation=TALK, text=SECRET, output=320, more=None, **place):
    """A client's turn, with one chat."""
    who = {"user.id": user, "gen_ai.conversation.id": conversation, "session.id": f"chat-of-{user}"}
    own = {"hookspan.turn.origin": "user", "input.value": text, "gen_ai.usage.output_tokens": output}
    whole = span(id_, **place, **who, **own, **{"hookspan.cost.usd": 0.01}, **(more or {}))
    said = {"output.value": text, "gen_ai.response.id": f"msg_1_{place.get('end', 31) - 1}"}
    chat = replace(whole, span_id=f"{id_}-chat", parent_id=id_, name="chat", attributes=who | said)
    return [chat, replace(whole, name="invoke_agent shop")]


def dated_now(lines):
    return [line | {"timestamp": datetime.now(timezone.utc).isoformat()} for line in lines]


def store(*spans):
    SpanStore().add(spans)


def left():
    return sorted(span.span_id for span in SpanStore().spans("1"))


def prompts(*options):
    return [turn["prompt"] for turn in json.loads(cli("traces", "--json", *options).stdout)]


def total():
    return sum(bill().values())


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    return tmp_path / "claude" / "projects" / "-shop" / f"{TALK}.jsonl"


WAYS = [("--user", ANN), ("--session", TALK), ("--session", f"chat-of-{ANN}"), ("--before", "2026-03-01T12:00:50Z")]


@pytest.mark.parametrize("way", WAYS)
def test_a_live_turn_goes_and_no_import_brings_it_back(way, log, collector):
    store(*turn(text=SECRET * 2000), *turn("bobs", "bob", "other", "Hello.", 5, trace="b", start=60, end=70))
    write(log, *LOGGED)
    imported(log)
    assert "still have their copies" in forget(*way)
    assert (holding(ANN, TALK, SECRET), prompts()) == ([], ["Hello."])
    assert bill("user") == {None: 320, "bob": 5}

    os.utime(log)
    imported(log, "--endpoint", collector.url)
    assert (holding(ANN, TALK, SECRET), total(), collector.spans) == ([], 325, [])
    write(log, *dated_now(LATER), mode="a")
    imported(log)
    assert (holding(ANN, SECRET), total(), prompts()) == ([], 332, ["Something new.", "Hello."])
    assert SECRET in log.read_text()


@pytest.mark.parametrize("way", [WAYS[1], WAYS[3]])
def test_an_imported_turn_stays_forgotten_as_its_log_grows(way, log, collector):
    imported(write(log, *LOGGED[:-1]))
    forget(*way)
    assert (holding(TALK, SECRET), total()) == ([], 20)
    imported(write(log, LOGGED[-1], mode="a"))
    imported(log, "--endpoint", collector.url)
    assert (holding(TALK, SECRET), total(), collector.spans) == ([], 320, [])


@pytest.mark.parametrize("is_live", [False, True])
def test_a_forks_copy_stays_out_though_the_parents_log_is_gone(is_live, log):
    if is_live:
        store(*turn())
    else:
        imported(write(log, *LOGGED))
    forget("--session", TALK)
    imported(write(log.with_name("fork.jsonl"), *LOGGED, *LATER))
    assert (holding(SECRET), total(), prompts()) == ([], 327, ["Something new."])


@pytest.mark.parametrize("process", [DEAD, None], ids=["SIGKILL", "SIGTERM"])
def test_an_import_completes_only_the_bill_of_a_turn_that_was_cut_off(process, log):
    store(*turn(end=3, output=20, process=process, more={"hookspan.cost.estimated": True}))
    forget("--user", ANN)
    imported(write(log, *LOGGED))
    assert (holding(ANN, TALK, SECRET), total()) == ([], 320)


def test_a_session_with_two_users_keeps_the_others_turn(log):
    store(*turn(), *turn("bobs", "bob", text="Something new.", output=7, start=99, end=102))
    forget("--user", ANN)
    imported(write(log, *LOGGED, *LATER))
    assert (holding(ANN, SECRET), left(), bill("user")) == ([], ["bobs", "bobs-chat"], {None: 320, "bob": 7})


def test_other_codes_spans_go_with_the_turn_that_they_served():
    store(span("batch"), span("lookup", "batch", url=f"/users/{ANN}"), span("tidy", "batch"))
    store(span("request", "batch"), span("query", "request", sql=SECRET), *turn(parent="request"))
    store(span("inside", "turn-chat", body=SECRET))
    store(span("bobs-request", "batch"), *turn("bobs", "bob", "other", "Hello.", parent="bobs-request"))
    store(span("login", trace="c", **{"user.id": ANN}), span("check", "login", trace="c", password=SECRET))
    forget("--user", ANN)
    assert (holding(ANN, SECRET), left()) == ([], ["batch", "bobs", "bobs-chat", "bobs-request", "tidy"])


def test_the_rest_of_a_running_turn_is_not_stored_but_the_next_turn_is():
    store(*turn(process=list(this_process())))
    forget("--user", ANN)
    chat, whole = turn()
    now = time.time_ns()
    store(replace(chat, span_id="late", start=now, end=now + 1))
    store(replace(whole, end=now + 2), replace(span("request", body=SECRET), end=now + 3))
    assert (holding(ANN, TALK, SECRET), total()) == ([], 320)
    store(replace(whole, span_id="next", start=now + 4, end=now + 5))
    assert left() == ["next"]


@pytest.mark.parametrize("stage_reached", ["spool", "backlog", "store"])
def test_the_hooks_files_forget_a_session(stage_reached):
    session = {"session_id": TALK, "transcript_path": f"/nowhere/{TALK}.jsonl"}
    received(*(payload | session | {"prompt": SECRET} for payload in TURN))
    received(*(payload | {"prompt": "Hello."} for payload in TURN))
    spool.set_aside(str(home()), "cut.json", "cut", text=f'{{"session": "{TALK}", "prompt": "{SECRET}')
    (home() / "hooks.log").unlink()
    spool.log(str(home()), f"Could not read /nowhere/{TALK}.jsonl")
    if stage_reached != "spool":
        flushing.seal(str(home()))
    if stage_reached == "store":
        flush()
    assert holding(SECRET)
    forget("--session", TALK)
    assert holding(TALK, SECRET) == []
    flushed()
    assert (holding(TALK, SECRET), prompts()) == ([], ["Hello."])
    assert (None in bill()) == (stage_reached != "spool")


@pytest.mark.parametrize("stage_reached", ["spool", "backlog", "store"])
@pytest.mark.parametrize("key", ["", "a long key"])
def test_the_hooks_files_forget_a_user_who_is_a_resource_attribute(stage_reached, key, monkeypatch):
    monkeypatch.setenv("HOOKSPAN_PSEUDONYM_KEY", key)
    for user, session, text in (ANN, TALK, SECRET), ("bob", "other", "Hello."):
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"team=a%2Cb, user.id={user}")
        received(*(payload | {"session_id": session, "prompt": text} for payload in TURN))
    assert bool(holding(ANN)) == (not key)
    if stage_reached != "spool":
        flushing.seal(str(home()))
    if stage_reached == "store":
        flush()
        assert prompts("--user", ANN) == [SECRET]
    forget("--user", ANN)
    flushed()
    assert (holding(ANN, user_pseudonym(ANN, key), TALK, SECRET), prompts()) == ([], ["Hello."])


@pytest.mark.parametrize("way_in", ["hooks", "import"])
def test_a_user_who_is_named_in_the_config_is_forgotten(way_in, log):
    configure(f'[resource_attributes]\n"user.id" = "{ANN}"')
    if way_in == "hooks":
        received(*(payload | {"prompt": SECRET} for payload in TURN))
        flushing.seal(str(home()))
    else:
        imported(write(log, *LOGGED))
    assert holding(SECRET)
    forget("--user", ANN)
    assert holding(ANN, SECRET) == ["config.toml"]


def test_a_clients_turn_is_the_resources_users_unless_it_names_its_own():
    code = """
import hookspan
tracer = hookspan.configure().tracer_provider.get_tracer("app")
for name, more in ("anns", {}), ("bobs", {"user.id": "bob"}):
    tracer.start_span(name, attributes={"hookspan.turn.origin": "user", "input.value": name, **more}).end()
"""
    run_python(code, OTEL_RESOURCE_ATTRIBUTES=f"user.id={ANN}")
    assert prompts("--user", ANN) == ["anns"]
    forget("--user", ANN)
    assert (holding(ANN), prompts()) == ([], ["bobs"])


def test_the_hooks_drop_the_rest_of_a_running_turn_and_trace_the_next():
    received(PROMPT | {"prompt": SECRET})
    forget("--session", PROMPT["session_id"])
    received(STOP | {"last_assistant_message": SECRET}, PROMPT | {"prompt": "Next."}, STOP)
    flushed()
    assert (holding(SECRET), prompts()) == ([], ["Next."])


@pytest.mark.parametrize("way", [("--session", TALK), ("--before", "between")])
def test_forgotten_lines_stay_an_agents_without_their_ids(way, tmp_path):
    repo = Repo(tmp_path / "shop", shared="one\n")
    anns, bobs = Agent(repo), Agent(repo)
    anns.watch = Watch(str(home()), "claude", TALK)
    anns.run(f"echo two >> shared; echo x > {SECRET}", "call-of-ann")
    between = time.time()
    bobs.run("echo three >> shared", "bobs")
    forget(way[0], way[1].replace("between", datetime.fromtimestamp(between).isoformat()))
    assert holding(TALK, SECRET, "call-of-ann") == []
    bobs.run("echo four >> shared", "later")
    assert by(repo.path / "shared") == [None, None, "bobs", "later"]
    assert [line["author"] for line in blame(repo.path / "shared")] == ["human", "ai", "ai", "ai"]
    (line,) = blame(repo.path / SECRET)
    assert [line[name] for name in ("agent", "model", "session_id", "trace_id")] == ["claude", "opus", None, None]
    assert "There is nothing" in forget("--session", TALK)


def test_a_forgotten_file_keeps_its_authors_through_a_rename_and_a_later_edit(tmp_path):
    repo = Repo(tmp_path / "shop", old="one\n")
    agent = Agent(repo)
    agent.run("seq -f 'line number %g' 5 > first", "early")
    forget("--session", "session")
    (repo.path / "first").rename(repo.path / "second")
    assert [line["author"] for line in blame(repo.path / "second")] == ["ai"] * 5
    agent.run("echo more >> second", "later")
    assert [line["author"] for line in blame(repo.path / "second")] == ["ai"] * 6
    assert by(repo.path / "second") == [None] * 5 + ["later"]


def test_a_checkout_that_is_named_after_the_session_goes(tmp_path):
    Agent(Repo(tmp_path / "shop", old="one\n")).run("echo two >> old", "bobs")
    anns = Agent(Repo(tmp_path / TALK, other="uno\n"))
    anns.watch = Watch(str(home()), "claude", TALK)
    anns.run("echo dos >> other", "anns")
    forget("--session", TALK)
    assert (holding(TALK), by(tmp_path / "shop" / "old")) == ([], [None, "bobs"])


@pytest.mark.parametrize("version", [1, 2])
def test_the_released_formats_forget(version):
    for name in "traces", "spool", "lines":
        restore(f"{name}-{version}.sql", f"{name}.db")
    shutil.copytree(FORMATS / "spool-2", home() / "spool")
    with closing(sqlite3.connect(home() / "lines.db")) as db:
        ids = [id_ for (id_,) in db.execute("SELECT session_id FROM calls")]
    with closing(sqlite3.connect(home() / "spool.db")) as db:
        ids += [id_ for (id_,) in db.execute("SELECT id FROM sessions")]
    ids += [*bill(), "98e454ab-813d-414d-896e-9e941366bae5"]
    before = total()
    for id_ in ids:
        forget("--session", id_)
    ids = [id_ for id_ in ids if len(id_) > 10]  # The samples' short ones, such as "session", are in any database.
    assert bill().keys() == {None}
    assert holding(*ids, "Fix the till", "Close the shop") == []
    assert total() >= before > 0  # A turn that waited in the backlog has joined it.


def test_a_write_ahead_log_is_emptied_while_another_process_has_the_file_open():
    store(span("first", trace="f"))
    with closing(sqlite3.connect(home() / "traces.db")) as other:
        other.execute("PRAGMA journal_mode = WAL")
        other.execute("SELECT * FROM spans").fetchall()
        store(*turn())
        assert "traces.db-wal" in holding(SECRET)
        forget("--user", ANN)
        assert holding(ANN, SECRET) == []


@pytest.mark.parametrize("statements", [["BEGIN IMMEDIATE"], ["PRAGMA journal_mode = WAL", "BEGIN"]])
def test_a_busy_store_is_named_and_a_second_run_finishes(statements, monkeypatch):
    monkeypatch.setattr(Eraser.__init__, "__defaults__", (0.05,))
    store(*turn())
    with closing(sqlite3.connect(home() / "traces.db", isolation_level=None)) as other:
        for statement in *statements, "SELECT * FROM spans":
            other.execute(statement).fetchall()
        done = cli("forget", "--user", ANN, "--yes")
    assert (done.exit_code, "traces.db" in done.stderr, "run this again" in done.stderr) == (1, True, True)
    forget("--user", ANN)
    assert holding(ANN, SECRET) == []


@pytest.mark.parametrize(
    ("options", "typed", "code", "said"),
    [
        (["--user", ANN], "", 1, "Pass --yes"),
        (["--user", ANN], "n\n", 1, "Nothing was removed"),
        (["--user", ANN, "--dry-run", "--yes"], "", 0, "1 turn and 2 spans"),
        (["--user", "%", "--yes"], "", 0, "There is nothing of the user '%'"),
        (["--user", "ann_4711", "--yes"], "", 0, "There is nothing"),
        (["--session", "*", "--yes"], "", 0, "There is nothing"),
        (["--session", "chat-of", "--yes"], "", 0, f"Give the whole id, such as 'chat-of-{ANN}'"),
        (["--session", "", "--yes"], "", 1, "is empty"),
        (["--before", "soon", "--yes"], "", 1, "'soon' is not a date"),
        (["--before", "1d", "--user", ANN, "--yes"], "", 1, "Give one of"),
        (["--yes"], "", 1, "Give one of"),
    ],
)
def test_nothing_goes_without_a_match_and_a_yes(options, typed, code, said):
    store(*turn())
    done = CliRunner().invoke(app_with(["forget"]), ["forget", *options], input=typed)
    assert (done.exit_code, said in done.output, left()) == (code, True, ["turn", "turn-chat"]), done.output


def test_a_word_that_events_only_contain_is_no_session():
    received(*TURN)
    assert "There is nothing" in forget("--session", "claude")


def test_a_clients_note_has_no_id_and_still_guards_later_turns(log):
    withheld.note(home(), Policy(content=False), TALK, "msg_1_2")
    store(*turn())
    forget("--user", ANN)
    assert holding(TALK, "msg_1_2") == []
    imported(write(log, *LOGGED, *dated_now(LATER)))
    assert prompts() == [None]


def test_a_future_time_stands_for_now():
    store(*turn())
    CliRunner().invoke(app_with(["forget"]), ["forget", "--before", "2200-01-01"], input="y\n")
    store(replace(turn("new")[1], start=time.time_ns(), end=time.time_ns()))
    assert left() == ["new"]


def test_an_absent_store_is_not_made():
    assert "There is nothing" in forget("--user", ANN)
    assert not home().exists()


@pytest.mark.parametrize("source", ["variable", "config"])
def test_a_user_is_found_by_their_pseudonym(source, monkeypatch):
    hidden = user_pseudonym(ANN, "a long key")
    store(*turn(user=hidden), *turn("bobs", "bob", "other", "Hello.", trace="b"))
    assert "HOOKSPAN_PSEUDONYM_KEY" in cli("traces", "--user", ANN).stderr
    assert cli("forget", "--user", ANN, "--yes").exit_code == 1
    assert prompts("--user", hidden) == [SECRET]
    if source == "variable":
        monkeypatch.setenv("HOOKSPAN_PSEUDONYM_KEY", "a long key")
    else:
        configure('[policy]\npseudonym_key = "a long key"')
    assert (prompts("--user", ANN), prompts("--user", "bob")) == ([SECRET], ["Hello."])
    forget("--user", ANN)
    assert holding(hidden, SECRET) == []


CLIENT = """
import hookspan
hookspan.configure().tracer_provider.get_tracer("app").start_span("new").end()
"""


@pytest.mark.parametrize("source", ["variable", "config"])
@pytest.mark.parametrize("occasion", ["client", "follower", "flush", "import"])
def test_keep_days_needs_no_command_of_its_own(occasion, source, log, monkeypatch):
    store(*turn())
    if source == "variable":
        monkeypatch.setenv("HOOKSPAN_KEEP_DAYS", "7")
    else:
        configure("keep_days = 7")
    occasions = {
        "client": lambda: run_python(CLIENT),
        "follower": lambda: flushing.send_unless_queued(str(home())),
        "flush": flush,
        "import": lambda: imported(write(log, *LOGGED)),
    }
    occasions[occasion]()
    assert (holding(ANN, TALK, SECRET), total(), len(left())) == ([], 320, int(occasion == "client"))


def test_a_bad_keep_days_costs_a_client_no_span():
    store(*turn())
    done = run_python(CLIENT, HOOKSPAN_KEEP_DAYS="soon")
    assert (done.stderr.count("HOOKSPAN_KEEP_DAYS must be"), len(left())) == (1, 3)


def test_keep_days_lets_old_logs_only_into_the_bill(log):
    configure("keep_days = 7")
    assert "only into the bill" in imported(write(log, *LOGGED))
    assert (holding(TALK, SECRET), total()) == ([], 320)


def test_keep_days_works_once_a_day():
    configure("keep_days = 7")
    expire(home())
    old = home() / "set-aside" / f"{1:020}.json"
    write(old, "{}")
    expire(home())
    assert old.exists()
    os.utime(home() / "expired", (0, time.time() - 86_401))
    expire(home())
    assert not old.exists()


@pytest.mark.parametrize("value", ["0", "-1", "1.5", '"7d"', "true"])
def test_a_bad_keep_days_is_named_and_removes_nothing(value, monkeypatch):
    store(*turn())
    configure(f"keep_days = {value}")
    assert "keep_days must be a whole number of at least 1" in flush()[1]
    configure("")
    monkeypatch.setenv("HOOKSPAN_KEEP_DAYS", value)
    assert "HOOKSPAN_KEEP_DAYS must be a whole number of at least 1" in flush()[1]
    assert left() == ["turn", "turn-chat"]


@pytest.mark.binary
@pytest.mark.parametrize("ending", ["closes", "SIGKILL"])
def test_a_real_run_is_forgotten_by_each_way_in(ending, tmp_path, monkeypatch):
    scenario = Scenario(
        turns=(Turn(responses=(Response(calls=(Call(seconds=0.6),)),)),), ending=ending, watched_by="both"
    )
    played = play(scenario, keep_in=tmp_path / "run")
    assert played.traces.keys() == {"client", "hooks", "import"}
    (whole,) = [span for span in played.traces["import"] if span.is_turn]
    session = whole.attributes["gen_ai.conversation.id"]
    markers = session, whole.attributes["input.value"], "work.sh"
    (real_log,) = (tmp_path / "run").rglob(f"{session}.jsonl")
    for way in played.traces:
        monkeypatch.setenv("HOOKSPAN_HOME", str(tmp_path / "run" / "hookspan" / way))
        assert all(map(holding, markers))
        before = bill("model", of="cost_usd")
        forget("--session", session)
        assert holding(*markers) == []
        os.utime(real_log)
        imported(real_log)
        assert (holding(*markers), left(), bill("model", of="cost_usd")) == ([], [], before)


SERVICE = """
import sys, anyio, hookspan
from claude_agent_sdk import ClaudeAgentOptions

tracer = hookspan.configure().tracer_provider.get_tracer("app")

async def main():
    with tracer.start_as_current_span("request", attributes={"body": sys.argv[2]}):
        options = ClaudeAgentOptions(allowed_tools=["Bash"], cwd=sys.argv[3])
        async with hookspan.TracedClient(options, track_files=True) as client:
            with hookspan.context(user_id=sys.argv[1], session_id="chat-77"):
                await client.query("go!")
            async for _ in client.receive_response():
                pass

anyio.run(main)
"""


@pytest.mark.binary
def test_a_real_clients_user_is_forgotten_under_a_pseudonym(stage, monkeypatch):
    Repo(stage.workspace, old="one\n")
    stage.model.script["go!"] = [bash(f"echo {SECRET} > {SECRET}"), Reply(SECRET)]
    monkeypatch.setenv("HOOKSPAN_PSEUDONYM_KEY", "a long key")
    run_python(SERVICE, ANN, SECRET, str(stage.workspace), **stage.box.env | {"HOOKSPAN_HOME": str(home())})
    (real_log,) = stage.box.home.glob(".claude/projects/*/*.jsonl")
    assert (prompts("--user", ANN), holding(ANN), holding(SECRET)) == (["go!"], [], ["lines.db", "traces.db"])
    before = total()
    forget("--user", ANN)
    imported(real_log)
    assert (holding(user_pseudonym(ANN, "a long key"), SECRET, "chat-77", real_log.stem), left()) == ([], [])
    assert total() == before > 0


@pytest.mark.binary
@pytest.mark.anyio
async def test_a_real_forks_copy_of_a_live_turn_stays_out(stage):
    Repo(stage.workspace, old="one\n")
    stage.model.script["go!"] = [bash(f"echo {SECRET}"), Reply(SECRET)]
    stage.model.script["more!"] = [Reply("Something new.")]
    run_python(SERVICE, ANN, SECRET, str(stage.workspace), **stage.box.env | {"HOOKSPAN_HOME": str(home())})
    (parent,) = stage.box.home.glob(".claude/projects/*/*.jsonl")
    async with stage.client(resume=parent.stem, fork_session=True) as client:
        await ask(client, "more!")
    parent.unlink()
    forget("--user", ANN)
    imported(parent.parent)
    assert (holding(ANN, SECRET, parent.stem), prompts()) == ([], ["more!"])


def test_a_codex_forks_copy_is_known_by_its_turns_id(tmp_path):
    def line(seconds, kind, outer="event_msg", **body):
        return {"timestamp": at(seconds), "type": outer, "payload": {"type": kind, **body}}

    def logged(start, id_, text):
        begun = line(start, "task_started", turn_id=id_)
        return [begun, line(start + 1, "user_message", message=text), line(start + 2, "task_complete")]

    store(*turn(more={"hookspan.prompt.id": "t1"}))
    forget("--session", TALK)
    opening = line(200, None, "session_meta", id="fork", forked_from_id=TALK)
    imported(write(tmp_path / "fork.jsonl", opening, *logged(200, "t1", SECRET), *logged(220, "t2", "Next.")))
    assert (holding(TALK, SECRET), prompts()) == ([], ["Next."])
