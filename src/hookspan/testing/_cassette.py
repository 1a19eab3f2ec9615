"""A test's cassette: for each of its runs, the model's replies and what the hooks were sent and decided.

vcrpy cannot see a subprocess, and its own format holds whole requests and raw streams, which no one can read in a diff.
So this is a file of ours, in the folder and under the record modes of pytest-recording.
"""

from __future__ import annotations

import hashlib
import shlex
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytest
import yaml
from claude_agent_sdk import ClaudeAgentOptions

from .._json import mapping
from ..privacy import Gate, Policy
from ._secrets import SecretSearch
from ._setup import Setup
from ._upstream import Upstream
from ._warnings import StaleCassetteWarning

FORMAT = 2  # It added a run's `setup`.


@dataclass(frozen=True)
class Recording:
    """What a test's settings say about its cassette."""

    mode: str  # One of pytest-recording's record modes.
    is_mode_fixed: bool  # By `vcr_config`, so that `--record-mode` cannot start a recording.
    is_disabled: bool  # The API answers, and no cassette is read or written.
    fails_when_stale: bool


@dataclass
class Take:
    """One run, as a cassette stores it. The fields' names are part of the format.

    `hook_fields` has the names in each hook event's payloads, and `decisions` a sentence for each thing that a guard
    decided. A reply has `when` it is given, and a `message`, or else a `status` and an `error`.
    """

    prompts: list[str] = field(default_factory=list)
    setup: Setup | None = None  # Not known of replies that were recorded in format 1.
    hook_fields: dict[str, list[str]] = field(default_factory=dict)
    decisions: list[str] = field(default_factory=list)
    replies: list[dict[str, Any]] = field(default_factory=list)


class Cassette:
    """One test's cassette file, which gives out a take for each run, and then saves or checks that run.

    `test` is pytest's name for the test, and `project` its root folder. With no `search`, secrets are saved.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        recording: Recording,
        test: str,
        upstream: Upstream,
        project: Path,
        search: SecretSearch | None,
    ) -> None:
        if len(name.encode()) > 200:  # A test's parameters can make its name too long for a file.
            name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
        self.path = folder / f"{name}.agent.yaml"
        self.upstream = upstream
        self.project = project
        mode = recording.mode
        only_replays = mode == "none" or (mode == "once" and self.path.exists())
        self.is_disabled = recording.is_disabled
        self.calls_api = self.is_disabled or not only_replays
        self._is_recording = self.calls_api and not self.is_disabled
        self._starts_anew = self.is_disabled or mode in ("rewrite", "all")
        self._recording = recording
        self._test = test
        self._recorded_with = ""
        self._takes: list[Take] | None = None
        self._played = 0
        self._search = search
        self._refusal = ""
        self._older: bytes | None = None  # The file as it was, to put back if a run turns out to hold a secret.
        if self._is_recording and self.path.exists():
            self._older = self.path.read_bytes()

    def learn_secrets(self, options: ClaudeAgentOptions) -> None:
        """Learns the secrets that the agent and its MCP servers are given, whatever those look like."""
        if self._search:
            self._search.secrets.learn(options.env, is_given=True)
            for server in map(mapping, mapping(options.mcp_servers).values()):
                self._search.secrets.learn(mapping(server.get("env")), is_given=True)
                self._search.secrets.learn(mapping(server.get("headers")), is_given=True)

    def next_take(self) -> Take:
        """The take for the next run, which is empty if it is yet to be recorded.

        Raises AssertionError if there is none, and none may be recorded.
        """
        __tracebackhide__ = True
        if self._takes is None:
            if self.path.exists() and not self._starts_anew:
                self._takes = self._load()
            else:
                self._takes = []
        if self._played < len(self._takes):
            return self._takes[self._played]
        if not self.calls_api:
            lack = "does not exist"
            if self._takes:
                lack = f"has no run number {self._played + 1}"
            raise AssertionError(f"The cassette {self.path} {lack}. {self.how_to('Record it', 'rewrite')}")
        return Take()

    def finish(self, now: Take, misfits: list[str], whole_prompts: Mapping[str, str]) -> None:
        """Saves this run, or holds it against the recorded one. `misfits` says where the replies did not fit."""
        __tracebackhide__ = True
        if self.is_disabled:
            return
        before = self.next_take()
        assert self._takes is not None
        self._played += 1
        outdated = []
        if any(reply in before.replies for reply in now.replies):
            if now.setup and before.setup:
                outdated = list(now.setup.changes_since(before.setup))
            now.setup = before.setup  # `new_episodes` keeps the old replies, and they get no fresher by that.
        if self._is_recording:
            self._refuse_secrets(now, whole_prompts)
            self._takes[self._played - 1 : self._played] = [now]  # Replaces the take, or appends it.
            self._save(self._takes)
        else:
            self._compare(before, now, misfits, outdated)
        if outdated:
            self._report_stale(outdated)

    def how_to(self, what: str, mode: str) -> str:
        """A sentence that says how to do `what`, by running this test in the record mode `mode`."""
        command = f"pytest {shlex.quote(self._test)}"
        if mode == "rewrite":
            command = f"HOOKSPAN_RECORD_API_KEY=... {command}"
        if self._recording.is_mode_fixed:
            return f'{what} with record_mode="{mode}" in vcr_config, for one run of: {command}'
        return f"{what} with: {command} --record-mode={mode}"

    def _compare(self, before: Take, now: Take, misfits: list[str], outdated: list[str]) -> None:
        """Raises AssertionError if the run went otherwise. A changed set-up is then named too, as a likely cause."""
        __tracebackhide__ = True
        scrubbed = Gate(Policy()).scrubber.scrub  # An earlier hookspan may have masked less of a prompt.
        if list(map(scrubbed, now.prompts)) != list(map(scrubbed, before.prompts)):
            misfits = [f"The prompts were {before.prompts}, and are {now.prompts}."]
        changes = [*misfits, *_lost_fields(before, now), *_decision_changes(before, now)]
        if not changes:
            return
        heading = f"This run differs from {self.path.name}, which was recorded with {self._recorded_with}:"
        mode = "new_episodes"  # The replies still fit, so they can stay.
        if misfits or outdated:
            mode = "rewrite"
        accept = self.how_to("If that is right, accept it", mode)
        raise AssertionError(_listed(heading, [*changes, *outdated], accept))

    def _report_stale(self, changes: list[str]) -> None:
        __tracebackhide__ = True
        heading = f"The replies to run {self._played} in {self.path.name} are stale:"
        message = _listed(heading, changes, self.how_to("Record them again", "rewrite"))
        if self._recording.fails_when_stale:
            raise AssertionError(message)
        warnings.warn_explicit(message, StaleCassetteWarning, filename=str(self.path), lineno=0)

    def _refuse_secrets(self, take: Take, whole_prompts: Mapping[str, str]) -> None:
        """Fails the test if the take holds a secret.

        It also takes back what the test's earlier runs have saved, and refuses its later ones.
        """
        places = list(dict.fromkeys(self._places_of_secrets(take, whole_prompts)))
        if places:
            lines = [f"The cassette {self.path} was not written, since run {self._played} has a secret in:"]
            lines += [f"- {place}" for place in places]
            lines += ['Keep it from the model. If it is made up, mark the test @pytest.mark.allow_secrets("...").']
            self._refusal = "\n".join(lines)
        if not self._refusal:
            return
        if self._older is None:
            self.path.unlink(missing_ok=True)
        else:
            self.path.write_bytes(self._older)
        pytest.fail(self._refusal, pytrace=False)  # A traceback would print the test's source, and the secret in it.

    def _places_of_secrets(self, take: Take, whole_prompts: Mapping[str, str]) -> Iterator[str]:
        """Where the take has secrets. Of tools' results and hooks' payloads, it holds only what the model repeats."""
        if self._search is None:
            return
        for number, prompt in enumerate(take.prompts, 1):
            if self._search.in_prompt(prompt, len(prompt)):
                yield f"prompt {number}"
        for number, reply in enumerate(take.replies, 1):
            start = reply["when"]["prompt"]
            if self._search.in_prompt(whole_prompts.get(start, start), len(start)):
                yield f"the prompt that reply {number} answers"
            for place in self._search.in_answer(reply.get("message") or {"error": reply["error"]}):
                yield f"reply {number} of the model, at {place}"

    def _load(self) -> list[Take]:
        __tracebackhide__ = True
        try:
            stored = yaml.safe_load(self.path.read_bytes())
            if stored["format_version"] > FORMAT:
                newer = f"has format {stored['format_version']}, and this hookspan reads up to {FORMAT}"
                raise AssertionError(f"The cassette {self.path} {newer}. Upgrade hookspan.")
            self._recorded_with = stored["recorded_with"]
            return [_take_of(run) for run in stored["runs"]]
        except (yaml.YAMLError, LookupError, TypeError) as error:
            advice = self.how_to("Mend it, or record it again", "rewrite")
            raise AssertionError(f"The cassette {self.path} is damaged ({error}). {advice}") from None

    def _save(self, takes: list[Take]) -> None:
        sdk = f"claude-agent-sdk {version('claude-agent-sdk')}"
        stored = {"format_version": FORMAT, "recorded_with": sdk, "runs": [asdict(take) for take in takes]}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".new")
        text = yaml.dump(
            stored, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120, default_flow_style=None
        )
        draft.write_text(text, encoding="utf-8")
        draft.replace(self.path)


class _Dumper(yaml.SafeDumper):
    """Writes YAML that reads well in a diff: text keeps its lines, and nothing is written as a reference."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if "\n" in value:
            style = "|"
        return super().represent_scalar(tag, value, style)


def _take_of(run: dict[str, Any]) -> Take:
    take = Take(**run)
    if take.setup is not None:
        take.setup = Setup(**run["setup"])
    return take


def _listed(heading: str, items: list[str], advice: str) -> str:
    return "\n".join([heading, *(f"- {item}" for item in items), advice])


def _lost_fields(before: Take, now: Take) -> Iterator[str]:
    """Names the hook fields that are gone, since a guard may rely on one. A new field can break none."""
    for event in sorted(before.hook_fields.keys() & now.hook_fields.keys()):
        for name in before.hook_fields[event]:
            if name not in now.hook_fields[event]:
                yield f"{event} hooks no longer get the field `{name}`."


def _decision_changes(before: Take, now: Take) -> Iterator[str]:
    yield from (f"No longer: {decision}." for decision in before.decisions if decision not in now.decisions)
    yield from (f"Now: {decision}." for decision in now.decisions if decision not in before.decisions)
