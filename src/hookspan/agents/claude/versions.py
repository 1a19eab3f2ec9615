"""The versions of Claude Code that hookspan works around, oldest first, so that dropping one starts from one list.

Each release of `claude-agent-sdk` ships one version of the CLI. We test these three:

    SDK 0.1.81     CLI 2.1.139
    SDK 0.2.166    CLI 2.1.299
    SDK 0.2.205    CLI 2.1.358

Command hooks meet whichever CLI is installed, and the import reads logs of any age, so both meet older ones too.

A boundary is the oldest version that was seen to have the new behaviour. The change itself may have come earlier.
Code that compares versions uses a constant from here. Code that can tell the old behaviour from the data has no
constant, and is listed under its boundary. To drop the versions before a boundary, delete what its section lists.

Command hooks import this module, so it must stay quick to load.
"""

from __future__ import annotations

import functools
import re

from ..._json import string

Version = tuple[int, ...]

# ---- CLI 2.1 ----

# The error of a shell command that ran and failed begins with its exit code.
# Used by agents/claude/fates.py.
STATES_EXIT_CODES = (2, 1)

# ---- CLI 2.1.81 (SDK 0.1.50) ----

# The hook events StopFailure, Elicitation and ElicitationResult exist. This version ignores a whole settings file that
# names one event that it does not know, so we install only those that the CLI has.
# Used by agents/claude/hooks.py.
HAS_STOP_FAILURE = (2, 1, 81)

# ---- CLI 2.1.139 (SDK 0.1.81, the oldest that the traced client supports) ----

# The hook event PostToolBatch exists.
# Used by agents/claude/hooks.py.
HAS_POST_TOOL_BATCH = (2, 1, 139)

# ---- CLI 2.1.191 ----

# A hook's matcher may list tools with commas between them, as in "Bash, Write".
# Used by agents/claude/matchers.py.
TAKES_COMMAS = (2, 1, 191)

# ---- CLI 2.1.299 (SDK 0.2.166) ----

# The transcript says who refused a call. Before, a hook's denial in JSON is logged as its bare reason.
# Used by agents/claude/fates.py.
NAMES_REFUSERS = (2, 1, 299)

# Also for 2.1.139 (SDK 0.1.x):
# - agents/claude/settings.py, `idle_since`: a session's status file has `updatedAt` and no `statusUpdatedAt`.
# - sdk/transcripts.py, `are_whole_at_result`: a transcript may still lag when the turn's result is sent.
# - sdk/calls.py, `untimed_block`: an `assistant` frame has no time.
# - sdk/turns.py, `init_frames`: the result of a turn with a background subagent is held back until the next turn's.
# - sdk/tasks.py, `end_forked`: nothing says that the subagent of a slash command has ended.
# - sdk/requests.py, `_start_under_only_candidate`: SubagentStart comes before the frame that names the launching call.

# ---- CLI 2.1.358 (SDK 0.2.205) ----

# The transcript names the rule that allowed a call, notes that a call's input was changed, and has a `call-started`
# line for each call that may write.
# Used by agents/claude/messages.py, agents/claude/transcript.py, sdk/routing.py, sdk/guards.py and
# backtesting/calls.py.
DETAILS_CALLS = (2, 1, 358)

# Also for the versions before 2.1.358:
# - turns/last_answer.py: a subagent's transcript may keep a response's provisional token count for good.
# - sdk/billing.py, `_increment`: a result has only running totals, and not what they have grown by.


def version_in(value: object) -> Version:
    """The numbers of the version that a frame or a transcript's line states, such as (2, 1, 358).

    The result is empty where it states none, and so compares as older than every boundary.
    """
    return _numbers_in(string(value) or "")


@functools.lru_cache(maxsize=16)  # Every line of a transcript states the version anew.
def _numbers_in(text: str) -> Version:
    numbers = re.findall(r"[0-9]{1,9}", text)
    return tuple(map(int, numbers[:3]))
