"""`hookspan backtest`: puts the calls in Claude Code's logs to a guard, and finds what its answers would change.

    calls       each past call, with the payload that its hooks got and what became of it
    guards      a guard, a question to it, and when to stop asking one that hangs
    command     runs a command hook
    callbacks   runs callbacks, in a process that can be ended if one of them never returns
    worker      that process
    target      finds the callbacks that `MODULE:NAME` stands for
    changes     holds the answers about a call against what became of it
    report      what may be shown of the changes, in groups
    replay      takes each session through all of these

The guards get the logs' own text. Only `report` passes it through the gate.
"""
