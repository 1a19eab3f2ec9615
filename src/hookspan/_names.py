"""The attributes of hookspan's spans. The `gen_ai` names follow the OpenTelemetry GenAI conventions."""

SCOPE = "hookspan"
CONNECT_SPAN = "connect"

# On every span.
CONVERSATION_ID = "gen_ai.conversation.id"
SESSION_ID = "session.id"
USER_ID = "user.id"
AGENT_NAME = "gen_ai.agent.name"
PROMPT_ID = "hookspan.prompt.id"
ERROR_TYPE = "error.type"

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
INPUT_VALUE = "input.value"
OUTPUT_VALUE = "output.value"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
ONE_HOUR_WRITE_TOKENS = "hookspan.usage.cache_write_1h.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"
LOWER_BOUND = "hookspan.usage.lower_bound"
SKILL_NAME = "hookspan.skill.name"

AGENT_ID = "gen_ai.agent.id"
AGENT_DESCRIPTION = "gen_ai.agent.description"
AGENT_COST = "hookspan.agent.cost.usd"
COST = "hookspan.cost.usd"
COST_ESTIMATED = "hookspan.cost.estimated"
OTHER_COST = "hookspan.turn.other_cost.usd"
TURN_CHARGES = "hookspan.turn.charges"
PROJECT = "hookspan.project.name"
BRANCH = "vcs.ref.head.name"
FINGERPRINT = "hookspan.config.fingerprint"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
CONNECT_DURATION = "hookspan.connect.duration"
FAILED_SERVERS = "hookspan.mcp.failed_servers"
TURN_ORIGIN = "hookspan.turn.origin"
TURN_STOPPED_BY = "hookspan.turn.stopped_by"

REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_ID = "gen_ai.response.id"
RESPONSE_MODEL = "gen_ai.response.model"
FINISH_REASONS = "gen_ai.response.finish_reasons"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
CHAT_TIMING = "hookspan.chat.timing"
CHAT_COST = "hookspan.chat.cost.usd"
MAX_TOKENS = "gen_ai.request.max_tokens"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
CACHE_MISSED_TOKENS = "hookspan.cache.missed_tokens"
CACHE_MISS_COST = "hookspan.cache.miss_cost.usd"
CACHE_MISS_REASON = "hookspan.cache.miss_reason"
CACHE_MISS_INFERRED = "hookspan.cache.miss_inferred"

COMPACT_TRIGGER = "hookspan.compact.trigger"
COMPACT_BEFORE = "hookspan.compact.tokens_before"
COMPACT_AFTER = "hookspan.compact.tokens_after"
COMPACT_COST = "hookspan.compact.cost.usd"

TOOL_NAME = "gen_ai.tool.name"
TOOL_TYPE = "gen_ai.tool.type"
TOOL_DESCRIPTION = "gen_ai.tool.description"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_INPUT_CHANGED = "hookspan.tool.input_changed"
TOOL_RESULT = "gen_ai.tool.call.result"
TOOL_OUTCOME = "hookspan.tool.outcome"
TOOL_DENIED_BY = "hookspan.tool.denied_by"
TOOL_ALLOWED_BY = "hookspan.tool.allowed_by"
TOOL_FAILED_GUARDS = "hookspan.tool.failed_guards"
TOOL_TIMING = "hookspan.tool.timing"
TOOL_RESULT_TOKENS = "hookspan.tool.result_tokens"
TOOL_REPEATS = "hookspan.tool.repeats"
EXIT_CODE = "process.exit.code"

FILES_PATHS = "hookspan.files.paths"
FILES_COUNT = "hookspan.files.count"
FILES_ADDED = "hookspan.files.lines_added"
FILES_REMOVED = "hookspan.files.lines_removed"
FILES_SHARED = "hookspan.files.shared"

HOOK_EVENT = "hookspan.hook.event"
HOOK_CALLBACK = "hookspan.hook.callback"
HOOK_MATCHER = "hookspan.hook.matcher"
HOOK_FAILED_OPEN = "hookspan.hook.failed_open"
DEAD_MATCHERS = "hookspan.hook.dead_matchers"
BROKEN_GUARDS = "hookspan.hook.broken_guards"
HOOK_DECISION = "hookspan.hook.decision"
HOOK_REASON = "hookspan.hook.reason"
HOOK_OUTCOME = "hookspan.hook.outcome"
UNREVIEWED_FIELDS = "hookspan.hook.unreviewed_fields"
ALLOWLIST_VERSION = "hookspan.allowlist.version"

PERMISSION_DECISION = "hookspan.permission.decision"
PERMISSION_REASON = "hookspan.permission.reason"

# On span events.
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
EXCEPTION_STACK = "exception.stacktrace"
RETRY_ATTEMPT = "hookspan.retry.attempt"
RETRY_DELAY = "hookspan.retry.delay_ms"
HTTP_STATUS = "http.response.status_code"
FALLBACK_FROM = "hookspan.fallback.from"
FALLBACK_TO = "hookspan.fallback.to"
FALLBACK_TRIGGER = "hookspan.fallback.trigger"
RATE_LIMIT_STATUS = "hookspan.rate_limit.status"
RATE_LIMIT_TYPE = "hookspan.rate_limit.type"
RATE_LIMIT_RESET = "hookspan.rate_limit.resets_at"

# Aliases that some backends need. They are outside the contract.
CACHE_CREATION_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
LANGFUSE_USAGE = "langfuse.observation.usage_details"
LANGFUSE_COST = "gen_ai.usage.cost"
LOGFIRE_COST = "operation.cost"
SPAN_KIND = "openinference.span.kind"
INPUT_TYPE = "input.mime_type"
OUTPUT_TYPE = "output.mime_type"

# The attributes that may hold what a person, a model or a tool said.
CONTENT = frozenset(
    {
        AGENT_DESCRIPTION,
        SYSTEM_INSTRUCTIONS,
        TOOL_DEFINITIONS,
        TOOL_DESCRIPTION,
        INPUT_MESSAGES,
        OUTPUT_MESSAGES,
        INPUT_VALUE,
        OUTPUT_VALUE,
        TOOL_ARGUMENTS,
        TOOL_RESULT,
        FILES_PATHS,
        HOOK_REASON,
        PERMISSION_REASON,
        EXCEPTION_MESSAGE,
        EXCEPTION_STACK,
    }
)
