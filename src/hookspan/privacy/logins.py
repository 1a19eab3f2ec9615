"""Replaces the names that people log in with, which commands such as `ls -l` and `ps` print."""

from __future__ import annotations

import os
import re

from .secrets.values import compiled, word_set

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re
    from collections.abc import Callable, Mapping

USER = "<user>"
# These are ordinary words too, so they go only where a login name is what stands there.
_ALSO_WORDS = word_set("""
    root admin user users guest test tester node ubuntu debian centos docker runner vscode codespace jenkins circleci
    gitpod agent claude codex python postgres nobody daemon worker service deploy build builder home work sandbox
    developer default local owner shared public system main data bash code will mark bill grant frank chase drew page
""")
# Each has a group for what stands before the name, and `{0}` for the name.
_PLACES = (
    r"(?m)((?:^|\\n|\s)[-dlcbps][-rwxsStT]{{9}}[.+@]? +\d+ +)({0})(?= )",  # The owner in `ls -l`.
    r"([-dlcbps][-rwxsStT]{{9}}[.+@]? +\d+ +\S{{1,32}} +)({0})(?= )",  # Its group.
    r"([-dl][-rwxsStT]{{9}} (?:\S{{1,32}}/)?)({0})(?=[ /])",  # The same in `tar -t`.
    r"(\d\(|[UG]id: \( {{0,8}}\d+/ {{0,8}})({0})(?=\))",  # `id` and `stat`.
    r"(?m)(\b(?:USER|LOGNAME|USERNAME|SUDO_USER)=|/var/mail/)({0})\b",
    r"(?m)(^)({0})(?= +(?:\d+ +\d|pts/|tty))",  # `ps` and `who`.
    r"(?m)(^|[\s\[<])({0})(?=@[\w.-]+[: \]>])",  # A shell's prompt, and git's made-up address.
)
# This alone is what `whoami` prints. Other common names could as well be a value that hookspan itself sets.
_NEVER_A_VALUE_OF_OURS = ("root", "admin", "ubuntu", "runner", "node")
_LONGEST_NAME = 64
_LONGEST_IN_PS = 8  # Of a longer name, `ps` prints seven characters and a plus.


class Logins:
    """The login names that one scrub knows. It calls `changed` on learning one, so that no old result is reused."""

    def __init__(self, changed: Callable[[], object]) -> None:
        self._changed = changed
        self._names: tuple[str, ...] = ()

    def add(self, name: str | None) -> None:
        if name and name not in self._names and len(name) <= _LONGEST_NAME:
            self._names += (name,)
            self._changed()

    def add_process(self, env: Mapping[str, str]) -> None:
        """Learns the names of the user who runs this process."""
        for variable in "USER", "LOGNAME", "USERNAME", "SUDO_USER":
            self.add(env.get(variable))
        if os.name == "posix":
            import pwd

            try:
                self.add(pwd.getpwuid(os.getuid()).pw_name)
            except KeyError:  # A container may run under an id that has no name.
                return

    def scrub(self, text: str) -> str:
        for name in self._names:
            if name in text or (len(name) > _LONGEST_IN_PS and f"{name[:7]}+" in text):
                text = _without(name, text)
        return text


def _without(name: str, text: str) -> str:
    """Replaces an unusual name wherever it is a word, and a short or common one only where a login name stands."""
    pattern = re.escape(name)
    if len(name) > _LONGEST_IN_PS and name[:7].isalnum():
        pattern += rf"|{name[:7]}\+"

    is_unusual = len(name) > 3 and name.lower() not in _ALSO_WORDS
    if is_unusual:
        # A word also starts after an escape such as `\n`, and after a colour code.
        return compiled(rf"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=\dm))(?:{pattern})(?![^\W_])").sub(USER, text)

    if not compiled(rf"(?:{pattern})(?!\w)").search(text):  # As for `root_dir`. The patterns below are slower.
        return text
    if name not in _ALSO_WORDS:
        text = compiled(rf"(?m)^(?:{pattern})$").sub(USER, text)
    elif name in _NEVER_A_VALUE_OF_OURS:
        text = compiled(rf"(?m)^(?:{pattern})$").sub(_unless_in_listing, text)
    for place in _PLACES:
        text = compiled(place.format(pattern)).sub(rf"\1{USER}", text)
    return text


def _unless_in_listing(line: re.Match[str]) -> str:
    """A word such as `root` is no login name where it heads a tree, or stands in a list of other words."""
    previous = line.string[max(0, line.start() - 200) : line.start()].removesuffix("\n").rpartition("\n")[2]
    following = line.string[line.end() + 1 : line.end() + 200].partition("\n")[0]
    heads_tree = following.startswith((" ", "\t", "|", "+", "`", "├", "└"))
    is_in_list = any(compiled(r"[\w.-]+/?").fullmatch(neighbour) for neighbour in (previous, following))
    if heads_tree or is_in_list:
        return line[0]
    return USER
