"""The warnings of the `traced_agent` fixture. pytest imports them for a filter, so this module loads nothing else."""


class StaleCassetteWarning(UserWarning):
    """Warns that a cassette was recorded with another model, system prompt, tools or subagents.

    The replay still works, but the real model might now answer otherwise. To fail such a test, set
    `hookspan_fail_on_stale_cassette = true` in pytest's configuration.
    """


class FailedOpenWarning(UserWarning):
    """Warns that a guard failed in a way that stops nothing, in a scripted test that passed.

    A test that expects the failure avoids the warning by reading the call's `failed_guards`, or the hook's `failed` or
    `failed_open`.
    """
