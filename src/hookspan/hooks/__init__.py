"""Traces agent CLIs through their command hooks, and imports their old logs.

There is no connection to listen to. So each hook leaves a record on disk, and another process later makes spans of the
records and of the agent's own log. Each of the four jobs has a folder:

    setup/        installs our hooks, and checks that they work
    receive/      is the hook's own process, which the agent waits for: it writes one record to the spool
    flush/        is the detached process that makes spans of the records, and delivers them
    importing/    is `hookspan import`, which makes the same spans of old logs alone

The flush and the import share three steps:

    timeline/     works out what happened: turns, subagents, responses and calls
    spans/        prices all that, and has the tracker make spans of it
    delivery/     keeps spans until they are sent, and sends them

The modules beside this one are what the hook's process shares with the rest, so they must be quick to load:

    config        reads `config.toml`
    record        is what a hook leaves
    spool         is the folder in which it leaves that
    gates         sets up the privacy gate
    track_files   takes the snapshots for that option
"""
