"""Traces a live claude-agent-sdk client: turns its frames and callbacks into events.

    client, settings    the public entry points and their keywords
    patch, tap          attach to the SDK's private `Query`, and hear all that passes through it
    connecting          an attempt to connect, and its span if it fails
    session_store       writes that the application's session store did not take
    pace                gives tracing a share of each pass of the event loop
    connection          sends each frame to the turn or subagent that it belongs to
    requests            the same for the CLI's requests: a hook, a permission, an MCP call
    callbacks           runs the application's own callbacks, each inside its span
    mcp_tools           runs its in-process MCP tools, each inside its call's span
    tool_errors         what those tools raise
    app_code            what callbacks and tools share: the current span, and what an exception says
    closed              `fail_closed`, which refuses for a callback that fails
    guarding            the hooks and rules that a client is set up with, and which can never work
    guards              the runs of command hooks, and who let a call run
    turns, prompts      a turn, and which prompts it took
    subagents           a subagent, and the call that launched it
    conversation, calls the model responses and tool calls of one turn or subagent
    compactions         those, and their tokens
    flushing            lets a provider's flush release the calls that are held back
    configuration       what a turn runs with
    fingerprint         the digest of that, and which options count
    transcripts         finds and follows the files that have the final token counts
    replay              what a turn did while its client was closing
    billing             what each turn and model call cost
    noting              leaves word of the policy, for a later import
    track_files         which lines each call changed

What a frame or a transcript's line *says* is `hookspan.agents.claude`'s business. The work here is to wait for what
comes late, and to infer what never comes.
"""
