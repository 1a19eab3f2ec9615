import json
import os
import subprocess

from hookspan.files import watch
from hookspan.files.ledger import CallIds
from support import cli

PERSON = {f"GIT_{who}_{what}": "ann@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
PERSON |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}


class Folder:
    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)

    def sh(self, command, check=True):
        env = os.environ | PERSON
        return subprocess.run(command, shell=True, cwd=self.path, env=env, check=check, capture_output=True).stdout


class Repo(Folder):
    def __init__(self, path, **files):
        super().__init__(path)
        self.sh("git init -qb main")
        for name, text in files.items():
            (path / name).write_text(text)
        if files:
            self.sh("git add -A && git commit -qm first")


def blame(file):
    done = cli("blame", file, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def by(file):
    """The id of the call that wrote each line, with a star if it is shared, or None."""
    return [line["tool_call_id"] and line["tool_call_id"] + "*" * line["shared"] for line in blame(file)]


class Agent:
    def __init__(self, repo):
        self.repo, self.watch = repo, watch.Watch(os.environ["HOOKSPAN_HOME"], "claude", "session")

    def begin(self, id_, command="make"):
        self.watch.begin(id_, "Bash", {"command": command}, str(self.repo.path))

    def end(self, id_, command="make"):
        return self.watch.end(id_, CallIds(id_, "ab" * 16, "opus"), ("Bash", {"command": command}, str(self.repo.path)))

    def run(self, command, id_="call"):
        self.begin(id_, command)
        self.repo.sh(command, check=False)
        return self.end(id_, command)
