"""Traces agent CLIs through their command hooks. There is no connection to listen to, so it takes two steps.

In each hook's own process, which the agent waits for:

    receive             translates the payload, gates its text, and writes a `record` to the `spool`

In a detached process, as a turn ends and (`follow`) while it runs:

    flush               drives the rest, under a lock
    backlog             keeps the records of unfinished turns, and spans that are not delivered yet
    sealing, sources    take one session's records, and the part of the agent's log that goes with them
    timeline            puts the two together as `runs`, through `assembly`, `prompts` and `calls`
    billing             works out what each response and turn cost
    comparisons         finds cache misses, the sizes of results, and repeats
    spans, telling      tell it all to the tracker
    recorder            is the tracer that it then uses
    deliver             hands the spans to the endpoint or the local store
    measure             and their metrics

`hookspan import` makes the same spans from old logs alone:

    importing           deals the sessions out to workers
    past                imports one, through the steps below
    shelf               keeps a long session's content out of memory
    shrinking           notices that the logs have lost lines
    claims              leaves out what a fork has copied
    overlap, completion pair turns with those that were traced live, and complete those that were cut off
    updates             works out what changes in the store

`install`, `trust` and `config` serve `hookspan setup-hooks`, and `probe` serves `doctor`. `process` finds the agent,
`gates` sets up the gate for both steps, and `track_files` is that option.
"""
