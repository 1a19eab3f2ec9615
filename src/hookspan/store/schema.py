"""The tables of `traces.db`, and below them those of `spool.db`.

spans       pruned when the file is at its cap
bills       a row for each turn and model, which outlives its spans
            billed_turns     each billed turn's metadata attributes, and the cap at which its spans were pruned
            bill_parts       subagents' model calls and loaded skills, by which a turn's bill is divided
            forgotten_names  digests of the names of forgotten turns' attributes
imports     how far each past session has been imported, under a digest of its id
            seen_in_logs     checksums of the counts that its logs had, by which a loss of lines is known
claims      which past session each model response was imported from. Forks have copies of their parents'.
tombstones  the stretches of sessions that were forgotten
marks       digests of the forgotten responses and prompts, by which a fork's copies of them are known
horizon     one row: the time before which everything was forgotten
"""

import json
import sqlite3

from .. import _names as names
from . import bill_attributes, bill_parts, indexes
from .database import Step
from .tombstones import import_key

_COUNTS = ", ".join(
    f"""json_extract(attributes, '$."gen_ai.usage.{name}_tokens"')"""
    for name in ("input", "output", "cache_read.input", "cache_write.input")
)


def _hide_imported_ids(db: sqlite3.Connection) -> None:
    for (name,) in db.execute("SELECT session FROM imports").fetchall():
        db.execute("UPDATE imports SET session = ? WHERE session = ?", [import_key(name), name])


def _describe_billed_turns(db: sqlite3.Connection) -> None:
    """Gives each bill its turn's attributes. Of a turn that was pruned, only those in the bill itself are left."""
    query = """
        SELECT trace_id, span_id, bills."end", bills.conversation_id, session, agent, user, service, attributes
        FROM bills LEFT JOIN spans USING (trace_id, span_id) GROUP BY trace_id, span_id
    """
    in_columns = names.CONVERSATION_ID, names.SESSION_ID, names.AGENT_NAME, names.USER_ID, "service.name"
    for trace_id, span_id, end, *values, stored in db.execute(query):
        attributes = {name: value for name, value in zip(in_columns, values, strict=True) if value}
        attributes |= json.loads(stored or "{}")
        bill_attributes.enter(db, (trace_id, span_id), end, attributes)
    number = "SELECT id FROM billed_turns WHERE trace_id = bills.trace_id AND span_id = bills.span_id"
    db.execute(f"UPDATE bills SET turn = ({number})")


def _find_bill_parts(db: sqlite3.Connection) -> None:
    query = """
        WITH RECURSIVE below (trace_id, span_id, imported_with) AS (
            SELECT DISTINCT trace_id, span_id, span_id FROM bills WHERE is_imported = 1
            UNION SELECT spans.trace_id, spans.span_id, imported_with FROM below JOIN spans
            ON spans.trace_id = below.trace_id AND parent_id = below.span_id AND NOT is_turn
        )
        SELECT trace_id, span_id, parent_id, "end", attributes, imported_with
        FROM spans LEFT JOIN below USING (trace_id, span_id)
        WHERE name GLOB 'chat*' OR name IN ('compact', 'execute_tool Skill')
    """
    for trace_id, span_id, parent_id, end, attributes, imported_with in db.execute(query):
        if part := bill_parts.part_of((trace_id, span_id), parent_id, end, json.loads(attributes)):
            bill_parts.enter(db, [part._replace(imported_with=imported_with)])


_TO_FORMAT_3: list[Step] = [
    """CREATE TABLE tombstones (
        conversation TEXT NOT NULL, start INTEGER NOT NULL, "end" INTEGER NOT NULL,
        trace_id TEXT, span_id TEXT, is_running INTEGER NOT NULL
    )""",
    "CREATE INDEX tombstones_by_conversation ON tombstones (conversation)",
    "CREATE INDEX tombstones_by_trace ON tombstones (trace_id)",
    """CREATE TABLE marks (
        mark TEXT NOT NULL, conversation TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (mark, conversation, at)
    ) WITHOUT ROWID""",
    "CREATE TABLE horizon (at INTEGER NOT NULL)",
    "INSERT INTO horizon VALUES (0)",
    "ALTER TABLE bills ADD COLUMN is_forgotten INTEGER NOT NULL DEFAULT 0",
    _hide_imported_ids,
    """CREATE TABLE billed_turns (
        id INTEGER PRIMARY KEY, trace_id TEXT NOT NULL, span_id TEXT NOT NULL, ended INTEGER NOT NULL,
        conversation TEXT, skill TEXT, attributes TEXT NOT NULL, pruned_at_cap INTEGER, UNIQUE (trace_id, span_id)
    )""",
    "CREATE INDEX billed_turns_by_end ON billed_turns (conversation, ended)",
    "CREATE TABLE forgotten_names (name TEXT PRIMARY KEY) WITHOUT ROWID",
    """CREATE TABLE bill_parts (
        trace_id TEXT NOT NULL, span_id TEXT NOT NULL, parent_id TEXT NOT NULL, conversation TEXT, at INTEGER NOT NULL,
        imported_with TEXT, skill TEXT, subagent TEXT, model TEXT,
        input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cost REAL,
        PRIMARY KEY (trace_id, span_id)
    ) WITHOUT ROWID""",
    "ALTER TABLE bills ADD COLUMN turn INTEGER",
    _describe_billed_turns,
    "CREATE INDEX bills_by_number ON bills (turn)",
    "CREATE INDEX by_parent ON spans (trace_id, parent_id)",  # Else to walk a trace would take the square of its size.
    _find_bill_parts,
    """UPDATE billed_turns SET pruned_at_cap = 0
        WHERE NOT EXISTS (SELECT 1 FROM spans WHERE trace_id = billed_turns.trace_id)""",
    "CREATE TABLE seen_in_logs (session INTEGER PRIMARY KEY, generation INTEGER NOT NULL, marks BLOB NOT NULL)",
    *indexes.FOR_FINDINGS,
]

MIGRATIONS = (
    (
        """CREATE TABLE spans (
            trace_id TEXT NOT NULL, span_id TEXT NOT NULL, parent_id TEXT, name TEXT NOT NULL,
            start INTEGER NOT NULL, "end" INTEGER NOT NULL, failed INTEGER NOT NULL,
            is_turn INTEGER NOT NULL, session_id TEXT, conversation_id TEXT,
            description TEXT, service TEXT NOT NULL, attributes TEXT NOT NULL, events TEXT NOT NULL, links TEXT NOT NULL
        )""",
        "CREATE UNIQUE INDEX by_id ON spans (trace_id, span_id)",
        "CREATE INDEX turns ON spans (start, session_id, conversation_id, trace_id) WHERE is_turn",
        "CREATE INDEX failures ON spans (trace_id) WHERE failed",
    ),
    (
        "ALTER TABLE spans ADD COLUMN process TEXT NOT NULL DEFAULT 'null'",
        "ALTER TABLE spans ADD COLUMN project TEXT",
        "ALTER TABLE spans ADD COLUMN branch TEXT",
        "CREATE INDEX running ON spans (conversation_id) WHERE process != 'null'",
        # `is_estimate` is NULL until a turn of format 1 that had no cost has been priced.
        """CREATE TABLE bills (
            trace_id TEXT NOT NULL, span_id TEXT NOT NULL, start INTEGER NOT NULL, "end" INTEGER NOT NULL,
            conversation_id TEXT, session TEXT, agent TEXT, user TEXT, project TEXT, is_imported INTEGER NOT NULL,
            model TEXT, input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER,
            cost REAL, is_estimate INTEGER, is_lower_bound INTEGER NOT NULL
        )""",
        "CREATE INDEX bills_by_turn ON bills (trace_id, span_id)",
        "CREATE INDEX bills_by_conversation ON bills (conversation_id, is_imported)",
        # Format 1 has a turn's totals only, so they all go to the model of its last own call.
        f"""INSERT INTO bills SELECT
            trace_id, span_id, start, "end", conversation_id, nullif(session_id, ''),
            json_extract(attributes, '$."gen_ai.agent.name"'), json_extract(attributes, '$."user.id"'), NULL, 0,
            (SELECT substr(name, 6) FROM spans AS chat WHERE chat.trace_id = turn.trace_id
                AND chat.parent_id = turn.span_id AND chat.name GLOB 'chat *' ORDER BY chat.start DESC),
            {_COUNTS}, json_extract(attributes, '$."hookspan.cost.usd"'),
            CASE WHEN json_extract(attributes, '$."hookspan.cost.usd"') IS NOT NULL THEN 0 END,
            json_extract(attributes, '$."gen_ai.usage.output_tokens"') IS NULL
        FROM spans AS turn WHERE is_turn""",
        """CREATE TABLE imports (
            session TEXT PRIMARY KEY, stamp TEXT NOT NULL, since INTEGER NOT NULL, turns TEXT NOT NULL
        )""",
        "CREATE TABLE claims (response INTEGER PRIMARY KEY, session INTEGER NOT NULL)",
    ),
    _TO_FORMAT_3,
)

# Those of `spool.db`, which `hooks.delivery.backlog` keeps.
BACKLOG_MIGRATIONS = (
    (
        """CREATE TABLE sessions (
            agent TEXT NOT NULL, id TEXT NOT NULL, folder TEXT, pid INTEGER, pid_started REAL,
            seen INTEGER NOT NULL, ended INTEGER NOT NULL, since INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (agent, id)
        )""",
        """CREATE TABLE events (
            name TEXT PRIMARY KEY, agent TEXT NOT NULL, session TEXT NOT NULL, agent_id TEXT,
            at INTEGER NOT NULL, record TEXT NOT NULL
        )""",
        "CREATE INDEX by_session ON events (agent, session, at)",
        "CREATE INDEX by_subagent ON events (agent_id) WHERE agent_id IS NOT NULL",
        "CREATE TABLE sealed (span_id TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE TABLE outbox (id INTEGER PRIMARY KEY, failures INTEGER NOT NULL DEFAULT 0, span TEXT NOT NULL)",
    ),
    ("ALTER TABLE sessions ADD COLUMN progress TEXT NOT NULL DEFAULT '{}'",),
    (
        # What the local store is still to get of the spans that go to an endpoint. No id is used twice, so two flushes
        # may work on it at once.
        "CREATE TABLE copies (id INTEGER PRIMARY KEY AUTOINCREMENT, span TEXT NOT NULL)",
        # When each session was forgotten, by the digest of its id.
        "CREATE TABLE forgotten (session TEXT PRIMARY KEY, at INTEGER NOT NULL)",
    ),
)
