"""Traces a live claude-agent-sdk client: turns its frames and callbacks into events, of which the tracker makes spans.

What a frame or a transcript's line *says* is `hookspan.agents.claude`'s business. The work here is to wait for what
comes late, and to infer what never comes. To follow a frame, read `tap`, then `routing`, then `connection`.

Attaching to the SDK:

    client, keywords    the public entry points and their keywords
    options             what the application's `ClaudeAgentOptions` tell us
    patch, tap          attach to the SDK's private `Query`, and hear all that passes through it
    connecting          an attempt to connect, and its span if it fails
    session_store       writes that the application's session store did not take
    flushing            lets a provider's flush release the calls that are held back
    pace                gives tracing a share of each pass of the event loop

Following what the agent does:

    routing             sends each frame to the turn or subagent that it belongs to
    requests            does the same for the CLI's requests: a hook, a permission, an MCP call
    connection          holds what is running, begins and ends turns, and catches up with the transcripts
    turns               one turn, and its span
    prompts             which prompts each turn took
    tasks               when subagents, workflows and background commands start and end
    subagents           one run of a subagent, and its span
    conversation, calls the model responses and the tool calls of one turn or subagent
    transcripts         finds and follows the files that have the final token counts
    recovery            what a turn did while its client was closing
    times               chooses between the CLI's time and ours
    finished            `turn_of`, which finds a turn again from its result

Running the application's code:

    callbacks           runs its callbacks, each inside its span
    mcp_tools           runs its in-process MCP tools, each inside its call's span
    tool_errors         what those tools raise
    app_code            what callbacks and tools share: the current span, and what an exception says
    closed              `fail_closed`, which refuses for a callback that fails

Adding to the spans:

    billing             what each turn and model call cost
    compactions         holds back each compaction until its tokens are known
    guarding            the hooks and rules that a client is set up with, and which of them can never work
    guards              the runs of command hooks, and who let a call run
    configuration       what a turn runs with
    fingerprint         the digest of that, and which options count
    track_files         which lines each call changed
    withheld_notes      leaves word of the privacy policy, for a later import
"""
