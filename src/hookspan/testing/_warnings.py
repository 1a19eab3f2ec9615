"""The warnings of the `traced_agent` fixture. pytest imports them for a filter, so this module loads nothing else."""


class StaleCassetteWarning(UserWarning):
    """A cassette's replies were recorded with another model, system prompt, tools or subagents."""


class FailedOpenWarning(UserWarning):
    """A guard failed in a way that stops nothing, and the test did not look at that."""
