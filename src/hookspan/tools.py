"""What kind of tool a name is, for all four agents. Case is ignored, since one agent's `Bash` is another's `bash`.

A name that is not here, such as an MCP tool's, is taken to be able to do anything.
"""

from __future__ import annotations

import re

_SHELLS = ("Bash", "PowerShell", "shell", "exec_command")
_FILE_WRITERS = ("Write", "Edit", "MultiEdit", "NotebookEdit", "create", "patch", "apply_patch")
_SUBAGENTS = ("Agent", "Task", "subagent", "spawn_agent")
_QUESTIONS = ("AskUserQuestion", "ExitPlanMode", "ask_user", "question", "request_user_input")
_READERS = ("Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch", "view", "list", "view_image", "web_fetch")
# These change nothing but the agent's own state.
_CLAUDE_BOOKKEEPING = (
    *("LSP", "Skill", "TodoWrite", "SendMessage", "StructuredOutput", "EnterPlanMode", "EnterWorktree", "ExitWorktree"),
    *("TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "TaskOutput", "TaskStop"),
)
_BOOKKEEPING = (
    *_CLAUDE_BOOKKEEPING,
    *("wait_agent", "send_input", "close_agent", "update_plan", "report_intent", "read_agent", "list_agents"),
)
# They say what work in the background was given, and what it gave.
_TASK_REPORTS = ("TaskOutput", "TaskStop", "BashOutput", "KillShell", "wait_agent", "read_agent", "list_agents")
# An agent's hooks and its model may have different names for one tool, and some tools only read another's output.
_ALIASES = (
    (*_SHELLS, "write_stdin", "read_bash"),
    ("Write", "create"),
    ("Read", "view"),
    _SUBAGENTS,
    ("WebSearch", "web_search"),
    ("WebFetch", "web_fetch"),
)

# Claude Code's own, of any version or mode.
CLAUDE_TOOLS = (
    *("Bash", "PowerShell", "Read", "Write", "Edit", "MultiEdit", "NotebookEdit", "Glob", "Grep", "Agent", "Task"),
    *("WebFetch", "WebSearch", "ToolSearch", "AskUserQuestion", "ExitPlanMode", "Monitor", "Workflow", "ListAgents"),
    *("CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "ReportFindings", "PushNotification", "RemoteTrigger"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool", "TeamCreate", "TeamDelete", *_CLAUDE_BOOKKEEPING),
)
KNOWN = (*CLAUDE_TOOLS, *_SHELLS, *_FILE_WRITERS, *_SUBAGENTS, *_QUESTIONS, *_READERS, *_BOOKKEEPING)
# A subagent is among these because its own calls are looked at one by one.
WRITE_NO_FILES = (*_READERS, *_SUBAGENTS, *_QUESTIONS, *_BOOKKEEPING)
# When a call that went on in the background ends, Claude Code prompts itself with a report that starts like this.
WAKE_PREFIX = "<task-notification>"
# It prompts itself with this when a session is resumed to run a call that a hook had deferred.
RESUMING_PROMPT = "Continue from where you left off."
# A structured answer is the input of a call to this tool.
ANSWER_TOOL = "StructuredOutput"
# A skill can run as a subagent, whose answer is then this tool's result.
SKILL_TOOL = "Skill"
# The fields of a tool's input that say best what it did, in any of the agents' words.
_GIST_FIELDS = (
    "command",
    "cmd",
    "pattern",
    "query",
    "url",
    "file_path",
    "filePath",
    "notebook_path",
    "path",
    "skill",
    "description",
)

# A line only reads if each of its steps is one of these commands, with no redirection or substitution.
_READING_COMMAND = r"(?:ls|cat|head|tail|wc|grep|rg|pwd|echo|sleep|which|stat|du|git (?:status|log|diff|show))"
_READING_STEP = rf"\s*{_READING_COMMAND}(?![\w./-])[^;&|<>$`\n]*"
_SILENCED_ERRORS = r" 2>(?:&1| ?/dev/null)(?![^\s;&|])"
_LOG_FILE = r"\.(?:log|out)['\"]"
_READING_LINE = rf"{_READING_STEP}(?:(?:;|&&|\|){_READING_STEP})*"

# A redirection to a file, `sed -i`, or `tee`.
_WRITING_STEP = r"(?<![=<-])>>?\s*(?!/dev/)[\w./~$\"']|\bsed\s+-\w*i|\btee\s"
_WAITING_COMMAND = r"\s*(?:sleep|wait|until)\b"
_TASK_OUTPUT = r"[/\\]tasks[/\\][\w-]+\.output\b"  # Where Claude Code keeps what a background task has printed.


class _Kind:
    """A test of whether a tool is among `names`, in upper or lower case. None, for an unnamed tool, never is."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = frozenset(name.lower() for name in names)

    def __call__(self, tool: str | None) -> bool:
        return tool is not None and tool.lower() in self._names


is_shell = _Kind(_SHELLS)
is_file_writer = _Kind(_FILE_WRITERS)
is_subagent = _Kind(_SUBAGENTS)
is_question = _Kind(_QUESTIONS)
is_reader = _Kind(_READERS)
reports_on_tasks = _Kind(_TASK_REPORTS)
# An agent's own tools answer, and fail, with what they were given: a path, a pattern, a query. A shell does not.
echoes_input = _Kind(tuple(name for name in (*KNOWN, *_TASK_REPORTS, "web_search") if name not in _SHELLS))
_checks_on_work = _Kind((*_TASK_REPORTS, "TaskGet", "TaskList", "ListAgents", "Monitor", "write_stdin", "read_bash"))
_writes_no_files = _Kind(WRITE_NO_FILES)


def is_mcp(tool: str) -> bool:
    """Whether it is an MCP server's tool, named as `mcp__SERVER__TOOL`."""
    return tool.startswith("mcp__")


def fetches_resources(tool: str) -> bool:
    """Whether it lists or reads the resources of the MCP server that its input names."""
    return tool.lower().replace("_", "").startswith(("listmcpresource", "readmcpresource"))


def aliases(tool: str) -> list[str]:
    """Every name of this tool, in lower case."""
    for group in _ALIASES:
        names = [name.lower() for name in group]
        if tool.lower() in names:
            return names
    return [tool.lower()]


def gist_of(input_: object) -> str:
    """The part of a call's input that says what it did, such as its command or its file."""
    if not isinstance(input_, dict):
        return str(input_ or "")
    for name in _GIST_FIELDS:
        gist = input_.get(name)
        if not gist:
            continue
        if isinstance(gist, list):
            return " ".join(map(str, gist))
        return str(gist)
    return ", ".join(f"{name}: {value}" for name, value in input_.items() if not isinstance(value, (dict, list)))


def is_reading_command(tool: str, input_: object) -> bool:
    """Whether this is a shell command that plainly only reads."""
    if not is_shell(tool) or not isinstance(input_, dict):
        return False
    command = input_.get("command")
    if not isinstance(command, str) or len(command) > 1000 or "--output" in command:
        return False
    return re.fullmatch(_READING_LINE, re.sub(_SILENCED_ERRORS, "", command)) is not None


def reads_a_log(tool: str, input_: object) -> bool:
    """Whether this is a file tool's look at a file that is named like a running program's output."""
    return is_reader(tool) and re.search(_LOG_FILE, str(input_)) is not None


def is_writing_command(tool: str, input_: object) -> bool:
    """Whether this is a shell command that plainly writes to a file."""
    return is_shell(tool) and re.search(_WRITING_STEP, _command_in(input_)) is not None


def polls(tool: str, input_: object) -> bool:
    """Whether this call waits for work in the background, or looks at how far that has come."""
    if is_shell(tool):
        command = _command_in(input_)
        return bool(re.match(_WAITING_COMMAND, command) or re.search(_TASK_OUTPUT, command))
    if is_reader(tool):
        return re.search(_TASK_OUTPUT, str(input_)) is not None
    return _checks_on_work(tool)


def _command_in(input_: object) -> str:
    if not isinstance(input_, dict):
        return ""
    return str(input_.get("command") or input_.get("cmd") or "")


def may_write(tool: str, input_: object) -> bool:
    """Whether this call may change a file. It may, unless it is known not to."""
    return not _writes_no_files(tool) and not is_reading_command(tool, input_)
