"""Small logs in the shapes that old CLIs wrote."""

import json

from support import cli


def at(seconds, day=1):
    return f"2026-03-{day:02}T12:{seconds // 60:02}:{seconds % 60:02}.000Z"


def prompt(seconds, text="Go.", day=1, **more):
    line = {
        "type": "user",
        "timestamp": at(seconds, day),
        "cwd": "/home/ann/shop",
        "gitBranch": "main",
        "sessionId": "s1",
    }
    return line | {"message": {"role": "user", "content": text}} | more


def reply(seconds, output, content="Done.", model="claude-sonnet-4-5", stop="end_turn", id=None, day=1, **more):
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else [content]
    usage = {"input_tokens": 100, "output_tokens": output, "cache_read_input_tokens": 1000}
    message = {
        "id": id or f"msg_{day}_{seconds}",
        "model": model,
        "content": parts,
        "stop_reason": stop,
        "usage": usage,
    }
    return {"type": "assistant", "timestamp": at(seconds, day), "message": message, "sessionId": "s1"} | more


def call(seconds, command, output=1, id="toolu_1", name="Bash", failed=False):
    use = {"type": "tool_use", "id": id, "name": name, "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": id, "content": "one\ntwo", "is_error": failed}
    return [reply(seconds, output, use, stop="tool_use"), prompt(seconds + 1, [result])]


def write(path, *lines, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode) as file:
        file.writelines((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
    return path


def imported(*arguments):
    done = cli("import", *arguments)
    assert done.exit_code == 0, done.output
    return done.output


def bill(by="session", *more, of="output_tokens"):
    return {row[by]: row[of] for row in json.loads(cli("usage", "--by", by, "--json", *more).stdout)}
