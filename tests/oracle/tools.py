"""The tools that leave a stamp on disk. Run as a script, this is a stdio MCP server that needs no library."""

import json
import sys
import time
from pathlib import Path

# `sh work.sh CALL WORD SECONDS EXIT_CODE` does for a command what `begin` and `finish` do for an MCP tool.
WORK_SH = """
echo "$2 $(date +%s%N)" > "$1.started"
sleep "$3"
echo "word $2"
date +%s%N > "$1.ended"
exit "$4"
"""
SCHEMA = {
    "type": "object",
    "properties": {name: {} for name in ("call", "word", "seconds", "fails")},
}


def begin(folder, arguments):
    Path(folder, f"{arguments['call']}.started").write_text(f"{arguments['word']} {time.time_ns()}")


def finish(folder, arguments):
    Path(folder, f"{arguments['call']}.ended").write_text(str(time.time_ns()))
    return [{"type": "text", "text": f"word {arguments['word']}"}]


def result_of(request, folder):
    if request["method"] == "initialize":
        version = request["params"]["protocolVersion"]
        return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
    if request["method"] == "tools/list":
        return {"tools": [{"name": "work", "description": "Works.", "inputSchema": SCHEMA}]}
    if request["method"] != "tools/call":
        return {}
    arguments = request["params"]["arguments"]
    begin(folder, arguments)
    time.sleep(arguments["seconds"])
    return {"content": finish(folder, arguments), "isError": arguments["fails"]}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result_of(request, sys.argv[1])}),
                flush=True,
            )
