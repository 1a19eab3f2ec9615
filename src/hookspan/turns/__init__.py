"""What is true of an agent's turn, whichever way it came in: the client, the command hooks or an import.

Each rule has its one copy here. Nothing in this package reads a file, a clock or a tracer: `sdk` decides when to emit,
and `hooks` decides what to rebuild.

    responses           which blocks make up one model response, and which of its counts can be believed
    inputs              the prompts and context that were new in a response's request
    chats               the event that a response becomes
    last_answer         the last answer of a turn or a subagent
    calls               when a tool call began, which input ran, and who let it run
    models, prices      which model a name stands for, and what one call to it costs
    rates               how a CLI's own figure differs from the list
    effects             whether each hook of a call got what it asked for
    context             whether a model call lost its cache, and what each result added to its input
    repeats             which calls do again what has just been done
    bills               how a turn's cost splits, and the event that ends the turn
"""
