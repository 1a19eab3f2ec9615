"""The manual's reference has every command, setting and public name."""

import inspect
import re
from pathlib import Path

import pytest
import typer.main

import hookspan
import hookspan.testing
from hookspan.cli import _SECTIONS, app_with
from hookspan.hooks import config
from hookspan.sdk.keywords import Keywords
from support import cli

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs" / "reference"
SETTINGS = (REFERENCE / "settings.md").read_text()
SOURCE = "\n".join(path.read_text() for path in sorted(ROOT.glob("src/hookspan/**/*.py")))

COMMANDS_OPENING = """\
# Commands

This page is made from the commands' own help, which `hookspan COMMAND --help` prints. `hookspan --version` prints the
version, and `hookspan --install-completion` sets up your shell."""


def as_markdown(text):
    """A help text on one line, with the signs escaped that would end a cell or begin a tag."""
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;")


def row_of(parameter):
    if parameter.param_type_name == "argument":
        spellings = [(parameter.metavar or parameter.name).strip("[]").upper()]
    elif parameter.is_flag:
        spellings = [*parameter.opts, *parameter.secondary_opts]
    else:
        spellings = [f"{option} {parameter.metavar or 'VALUE'}" for option in parameter.opts]
    names = ", ".join(f"`{spelling}`" for spelling in spellings)
    meaning = parameter.help or ""
    if parameter.default and parameter.show_default:
        meaning += f" The default is `{parameter.default}`."
    return f"| {as_markdown(names)} | {as_markdown(meaning)} |"


def page_of_commands():
    commands = typer.main.get_command(app_with()).commands
    blocks = [COMMANDS_OPENING]
    for heading, names in _SECTIONS.items():
        blocks.append(f"## {heading}")
        for name in names:
            blocks += [f"### `hookspan {name}`", inspect.cleandoc(commands[name].help)]
            rows = [row_of(parameter) for parameter in commands[name].params if not parameter.hidden]
            if rows:
                blocks.append("\n".join(["| Argument | Meaning |", "|---|---|", *rows]))
    return "\n\n".join(blocks) + "\n"


def test_the_page_of_commands_is_their_help(request):
    page = REFERENCE / "commands.md"
    if request.config.getoption("--rewrite-snapshots"):
        page.write_text(page_of_commands())
    assert page.read_text() == page_of_commands(), "Run: pytest tests/test_reference.py --rewrite-snapshots"


def test_the_help_lists_the_traced_clients_commands_first():
    shown = cli("--help").output
    assert re.findall(r"(?m)^(\S.*):\n  (\w\S*)", shown) == [
        ("Your agent's traces", "demo"),
        ("Your agent's guards", "guards"),
        ("Also, past sessions", "import"),
        ("Also, agent CLIs", "setup-hooks"),
        ("Also, line authors", "blame"),
    ]


def names_in_tables(heading):
    """The names in the first column of a section of the settings."""
    section = SETTINGS.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {name for cell in re.findall(r"(?m)^\| (`.*?) \|", section) for name in re.findall("`(.*?)`", cell)}


def arguments_of(function):
    return set(inspect.signature(function).parameters)


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("A traced client", set(Keywords.__annotations__) | arguments_of(hookspan.context)),
        ("`configure()`", arguments_of(hookspan.configure)),
        ("The policy", arguments_of(hookspan.Policy)),
        ("`config.toml`", set(config._TYPES)),
    ],
)
def test_the_settings_have_every_argument_and_key(heading, names):
    assert names_in_tables(heading) == names


def test_the_settings_have_exactly_hookspans_variables():
    variable = r"\bHOOKSPAN_[A-Z_]+"
    of_the_policy = {f"HOOKSPAN_{name.upper()}" for name in arguments_of(hookspan.Policy) - {"mask", "version"}}
    assert set(re.findall(variable, SETTINGS)) == set(re.findall(variable, SOURCE)) | of_the_policy


def test_the_settings_have_each_of_opentelemetrys_variables_that_hookspan_reads():
    variable = r"\bOTEL_[A-Z_]*[A-Z]\b"
    of_the_exporter = {f"OTEL_EXPORTER_OTLP_{name}" for name in re.findall(r'\.setting\("([A-Z_]+)"', SOURCE)}
    assert of_the_exporter
    assert set(re.findall(variable, SOURCE)) | of_the_exporter <= set(re.findall(variable, SETTINGS))


@pytest.mark.parametrize("module", [hookspan, hookspan.testing])
def test_the_api_page_has_every_public_name(module):
    listed = re.findall(rf"(?m)^::: {module.__name__}\.(\w+)$", (REFERENCE / "api.md").read_text())
    assert sorted(listed) == sorted(module.__all__)
