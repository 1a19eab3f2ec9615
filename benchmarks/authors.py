"""`hookspan attribution` in a long history that has a note on every commit."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import command, interleaved

FILES = [f"module_{number}.py" for number in range(8)]
LINES = 400
KEY = "0123456789abcdef"


def attribution():
    words = sys.executable, "-m", "hookspan", "attribution", "HEAD~..HEAD", "--json"
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"HOOKSPAN_HOME": str(Path(scratch, "state"))}
        measures = {}
        for name, commits in ("short", 300), ("long", 3000):
            repo = make_history(Path(scratch, name), commits)
            rows = json.loads(subprocess.check_output(words, cwd=repo, env=env))
            assert rows == [{"file": file, "ai": 1, "human": 1} for file in FILES], rows
            measures[name] = command(*words, cwd=repo, env=env)
        medians = interleaved(7, **measures)
    yield "attribution of one commit in a history of 3,000, ms", medians["long"]
    yield "the same, against a history of 300", medians["long"] / medians["short"], 2


def make_history(repo, commits):
    """Each commit changes two lines of each file, one by an agent. A file's second half is as old as the history."""
    subprocess.run(["git", "init", "-qb", "main", repo], check=True)
    lines = [f"constant_{number} = {number}\n" for number in range(LINES)]
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=repo, stdin=subprocess.PIPE, text=True) as git:
        notes = []
        for number in range(1, commits + 1):
            place = 2 * number % (LINES // 2)
            lines[place : place + 2] = f"agent_{number} = run({number})\n", f"person_{number} = [{number}]\n"
            git.stdin.write(f"commit refs/heads/main\nmark :{number}\n{header(number)}")
            for file in FILES:
                git.stdin.write(f"M 644 inline {file}\n{data(''.join(lines))}")
            notes.append(f"N inline :{number}\n{data(note(place + 1))}")
        git.stdin.write(f"commit refs/notes/ai\n{header(commits)}{''.join(notes)}")
    return repo


def note(line):
    agent = {"tool": "claude", "id": "session", "model": "opus"}
    about = {"schema_version": "authorship/3.0.0", "prompts": {KEY: {"agent_id": agent}}}
    return "".join(f"{file}\n  {KEY} {line}\n" for file in FILES) + f"---\n{json.dumps(about)}"


def header(number):
    return f"committer Ann <ann@example.com> {1_700_000_000 + number} +0000\n{data('Work')}"


def data(text):
    return f"data {len(text)}\n{text}\n"
