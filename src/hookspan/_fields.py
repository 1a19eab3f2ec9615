"""Typed records for what a command hook loads, where importing `dataclasses` would cost a fifth of its time."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(kw_only_default=True)
class Fields:
    """A record with typed fields, like a dataclass.

    A subclass annotates each field, and gives it a default. Its module must not postpone annotations.

    A value of another type, an empty string and an unknown name all count as missing. So a record can be made straight
    from untrusted JSON, and `vars()` gives the JSON back.
    """

    def __init__(self, **values: object) -> None:
        self.update(**values)

    def update(self, **values: "Any") -> None:
        """Sets each field whose new value has the field's type, and leaves the others as they are."""
        kinds = type(self).__annotations__
        for name, value in values.items():
            kind: Any = kinds.get(name)
            if kind is None or value is None or (value == "" and kind is not object):
                continue
            if isinstance(value, getattr(kind, "__origin__", kind)):  # Of `list[str]`, only `list` can be tested.
                setattr(self, name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"
