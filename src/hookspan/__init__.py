"""OpenTelemetry traces of every turn, model call, tool call and hook callback of a claude-agent-sdk agent."""

TYPE_CHECKING = False  # Nothing loads until it is used: the Claude SDK alone takes a second to import.
if TYPE_CHECKING:
    from .export.providers import configure
    from .export.scrubbing import ScrubbingSpanExporter
    from .privacy import Policy
    from .sdk.client import TracedClient, instrument, query, uninstrument, wrap
    from .sdk.closed import fail_closed
    from .sdk.finished import turn_of
    from .tracker.caller import context

__version__ = "0.2.0"
__all__ = [
    "Policy",
    "ScrubbingSpanExporter",
    "TracedClient",
    "configure",
    "context",
    "fail_closed",
    "instrument",
    "query",
    "turn_of",
    "uninstrument",
    "wrap",
]

# The module that defines each public name.
_HOMES = {
    "Policy": "privacy",
    "ScrubbingSpanExporter": "export.scrubbing",
    "TracedClient": "sdk.client",
    "configure": "export.providers",
    "context": "tracker.caller",
    "fail_closed": "sdk.closed",
    "instrument": "sdk.client",
    "query": "sdk.client",
    "turn_of": "sdk.finished",
    "uninstrument": "sdk.client",
    "wrap": "sdk.client",
}

if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'hookspan' has no attribute {name!r}")
        from importlib import import_module

        module = import_module(f"hookspan.{_HOMES[name]}")
        value = getattr(module, name)
        globals()[name] = value  # Python finds it there next time, and does not ask us again.
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
