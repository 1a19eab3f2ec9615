"""What is true of an agent's turn, whichever way it came in: the client, the command hooks or an import.

Each rule has its one copy here. Nothing in this package reads a file, a clock or a tracer: `sdk` decides when to emit,
and `hooks` decides what to rebuild.
"""
