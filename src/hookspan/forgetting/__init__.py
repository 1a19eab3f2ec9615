"""Removes a user's, a session's or old data from every file that hookspan keeps.

    scope            what was asked for, and the sessions and turns that this comes to
    in_store         `traces.db`, which alone knows whose a turn is
    in_backlog       `spool.db`
    in_ledger        `lines.db`
    in_plain_files   `spool/`, `set-aside/`, `seen/` and `hooks.log`
    erasing          takes those in turn
    expiry           does so by itself, for `keep_days`

The notes in `withheld/` hold no id, and stay. A new file that holds an id or content needs a place here.
"""
