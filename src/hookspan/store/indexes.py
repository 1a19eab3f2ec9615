"""Two indexes of `traces.db` that spare `findings` the reading of every span.

`notable` lists the spans that a rule may want. `steps` holds the counts of each model call, and says whose it was.

SQLite uses such an index only for a query that has the same words, and those words are part of the format.
`json_valid` is there because a NaN in an attribute must not stop a write.
"""

NOTABLE = """CASE
    WHEN NOT json_valid(attributes) THEN 0
    WHEN name GLOB 'execute_tool*' THEN
        json_extract(attributes, '$."hookspan.tool.outcome"') = 'error'
        OR json_extract(attributes, '$."hookspan.tool.repeats"')
        OR json_extract(attributes, '$."hookspan.tool.result_tokens"') >= 10000
        OR lower(substr(name, 14)) IN ('askuserquestion', 'exitplanmode', 'ask_user', 'question', 'request_user_input')
    WHEN name GLOB 'hook *' OR name GLOB 'permission *' THEN
        failed OR "end" - start >= 1000000000
        OR json_extract(attributes, '$."hookspan.hook.failed_open"')
        OR json_extract(attributes, '$."hookspan.hook.decision"') IN ('deny', 'block')
        OR json_extract(attributes, '$."hookspan.permission.decision"') = 'deny'
    ELSE instr(attributes, '"hookspan.cache.miss_reason"') OR instr(attributes, '"hookspan.hook.broken_guards"')
END"""
IS_STEP = "CASE WHEN name GLOB 'chat*' OR name = 'compact' OR name GLOB 'invoke_agent*' THEN json_valid(attributes) END"
STEP_ATTRIBUTES = (
    "gen_ai.agent.id",
    "gen_ai.response.id",
    "hookspan.chat.cost.usd",
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "hookspan.usage.cache_write_1h.input_tokens",
)
_STEP_VALUES = ", ".join(f"""json_extract(attributes, '$."{name}"')""" for name in STEP_ATTRIBUTES)
STEP_COLUMNS = f'conversation_id, start, "end", trace_id, span_id, parent_id, name, is_turn, failed, {_STEP_VALUES}'

FOR_FINDINGS = (
    f"CREATE INDEX notable ON spans (start, trace_id) WHERE {NOTABLE}",
    f"CREATE INDEX steps ON spans ({STEP_COLUMNS}) WHERE {IS_STEP}",
)
