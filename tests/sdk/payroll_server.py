"""An MCP server on stdio with a long result and a resource. The first argument is the word that marks its data."""

import json
import sys

WORD = sys.argv[1]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}, "resources": {}},
        "serverInfo": {"name": "payroll", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "dump", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "".join(f"{WORD} row {n} of many\n" for n in range(6000))}]},
    "resources/list": {"resources": [{"uri": "data://one", "name": f"{WORD} listed"}]},
    "resources/read": {"contents": [{"uri": "data://one", "text": f"{WORD} resource"}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = RESULTS.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
