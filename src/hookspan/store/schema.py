"""The tables of `traces.db`, and below them those of `spool.db`.

spans       pruned when the file is at its cap
bills       a row for each turn and model, which outlives its spans
imports     how far each past session has been imported, under a digest of its id
claims      which past session each model response was imported from. Forks have copies of their parents'.
tombstones  the stretches of sessions that were forgotten
marks       digests of the forgotten responses and prompts, by which a fork's copies of them are known
horizon     one row: the time before which everything was forgotten
"""

import sqlite3

from .database import Step
from .tombstones import import_key

_COUNTS = ", ".join(
    f"""json_extract(attributes, '$."gen_ai.usage.{name}_tokens"')"""
    for name in ("input", "output", "cache_read.input", "cache_write.input")
)


def _hide_imported_ids(db: sqlite3.Connection) -> None:
    for (name,) in db.execute("SELECT session FROM imports").fetchall():
        db.execute("UPDATE imports SET session = ? WHERE session = ?", [import_key(name), name])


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

# Those of `spool.db`, which `hooks.backlog` keeps.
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
