"""`hookspan.context`, by which the application puts attributes of its own on the turns that it starts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast

from opentelemetry import context as otel

from .. import _names as names

Value = str | bool | int | float | Sequence[str] | Sequence[bool] | Sequence[int] | Sequence[float]

# A context value, not baggage: the SDK hands baggage to the CLI, and so to every command that it runs.
_KEY = otel.create_key("hookspan.attributes")
_SCALARS = (str, bool, int, float)


@contextmanager
def context(
    *, user_id: str | None = None, session_id: str | None = None, attributes: Mapping[str, Value] | None = None
) -> Iterator[None]:
    """Puts a user, a session and other attributes on every span of each turn whose prompt is sent inside the block.

    Use it as `with hookspan.context(user_id="ann"):`, for example where one client serves several users. Blocks nest,
    and the inner one wins where both give a value. The values are not passed to the CLI, or to the commands it runs.

    Args:
        user_id: The value of `user.id`.
        session_id: The value of `session.id`, in place of the agent's own id of the session. That id stays in
            `gen_ai.conversation.id`.
        attributes: Further attributes. Each value is a string, a number, a bool or a list of them. They win over the
            client's `attributes`.

    Raises:
        TypeError: `attributes` is not a mapping, or has a name or a value that a span cannot hold.
    """
    merged = {**attributes_of(None), **checked(attributes or {})}
    if user_id is not None:
        merged[names.USER_ID] = str(user_id)
    if session_id is not None:
        merged[names.SESSION_ID] = str(session_id)
    token = otel.attach(otel.set_value(_KEY, merged))
    try:
        yield
    finally:
        otel.detach(token)


def attributes_of(caller: otel.Context | None) -> Mapping[str, Value]:
    """The attributes that `context` has put in `caller`, or in the current context if that is None."""
    return cast("Mapping[str, Value] | None", otel.get_value(_KEY, caller)) or {}


def checked(attributes: Mapping[str, Value]) -> dict[str, Value]:
    """A copy of `attributes`, or a TypeError that names the one that a span could not hold."""
    if not isinstance(attributes, Mapping):
        raise TypeError(f"attributes must be a dict, not {type(attributes).__name__}.")
    for name, value in attributes.items():
        has_name = isinstance(name, str) and name != ""
        if not has_name or not _fits_a_span(value):
            raise TypeError(
                f"The attribute {name!r} needs a name, and a string, number or bool (or a list of them) as its value, "
                f"not {type(value).__name__}."
            )
    return dict(attributes)


def _fits_a_span(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return all(isinstance(item, _SCALARS) for item in value)
    return isinstance(value, _SCALARS)
