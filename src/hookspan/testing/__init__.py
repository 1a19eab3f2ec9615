"""Tools for tests that run the real agent binary against a scripted model, with no key and no network.

A script is made of `Reply`, `ToolCall` and the other blocks. `ScriptedModel` serves it as the Messages API would, and
`Sandbox` points the binary at that server. The pytest fixture `traced_agent` sets up both for you.
"""

from ._leaks import assert_no_leaks
from ._model import ScriptedModel, Served
from ._sandbox import Sandbox
from ._script import HttpError, Reply, ServerToolCall, Text, Thinking, ToolCall
from ._warnings import FailedOpenWarning, StaleCassetteWarning

__all__ = [
    "FailedOpenWarning",
    "HttpError",
    "Reply",
    "Sandbox",
    "ScriptedModel",
    "Served",
    "ServerToolCall",
    "StaleCassetteWarning",
    "Text",
    "Thinking",
    "ToolCall",
    "assert_no_leaks",
]
