"""The values of a Kubernetes Secret, which are secret whatever they are called.

kind: Secret
data:
  dsn: cG9zdGdyZXM6Ly8=
"""

from __future__ import annotations

from collections.abc import Iterator

from .budget import Budget, Cost
from .values import compiled

Stretch = tuple[int, int]

_IN_YAML = "kind: secret"
_IN_JSON = '"kind": "secret"'
TRIGGERS = (_IN_YAML, _IN_JSON)

_DOCUMENT = r"(?m)(?:^(?!---[ \r]*$).*\n?)+"  # The lines between two rules.
_IS_SECRET = r"(?m)kind: Secret\b"
_YAML_DATA = r"""(?mx)
    ^(\ {0,8}) (?:data|stringData): \r?\n
    (?P<entries> (?: \1\ .*\n? | \ *\{\{.*\n? )+ )    # The lines that are indented further, and a template's own.
"""
_YAML_VALUE = r"""(?mx)
    ^\ + (?:[\w.-]{1,128}:(?:\ +|\r?$))?    # A value of several lines has no name on the later ones.
    (?P<value> [^\r\n]* )
"""
_NO_VALUE = r"""(?x)
    | [|>][+-]? | "" | '' | \#.*
    | .*\{\{.* | ["']?\$[{(]?[A-Z_][A-Z0-9_]*[})]?["']? | ["']?<[\w -]+>["']?    # It is filled in later.
"""
_JSON_DATA = r'"(?:data|stringData)": \{(?P<entries>[^{}]+)\}'
_JSON_VALUE = r'": "(?P<value>(?:[^"\\]|\\.)+)"'


def find(text: str, present: set[str], budget: Budget) -> Iterator[Stretch]:
    """`present` has the `TRIGGERS` that are in the text."""
    if _IN_JSON in present:
        for data in compiled(_JSON_DATA).finditer(text):
            yield from _values_in(text, data.span("entries"), _JSON_VALUE, budget)
    if _IN_YAML in present:
        for document in compiled(_DOCUMENT).finditer(text):
            if compiled(_IS_SECRET).search(document[0]):
                for data in compiled(_YAML_DATA).finditer(text, *document.span()):
                    yield from _values_in(text, data.span("entries"), _YAML_VALUE, budget)


def _values_in(text: str, entries: Stretch, pattern: str, budget: Budget) -> Iterator[Stretch]:
    for entry in compiled(pattern).finditer(text, *entries):
        budget.spend(Cost.GLANCE)
        if not compiled(_NO_VALUE).fullmatch(entry["value"]):
            yield entry.span("value")
