"""A legacy server on stdio that lists exactly what a file says, however wrong that is.

    listing_server.py LISTS_FILE

The file is {"tools", "prompts", "resources", "resourceTemplates"}. A call gets its arguments back.
"""

import json
import sys
from pathlib import Path
from typing import Any

LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


def answer(request: dict[str, Any], lists: dict[str, Any]) -> dict[str, Any]:
    method = request["method"]
    if method == "initialize":
        return {
            "result": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
                "serverInfo": {"name": "listing", "version": "1"},
            }
        }
    if method in LISTS:
        return {"result": {LISTS[method]: lists.get(LISTS[method], [])}}
    if method == "tools/call":
        arguments = request["params"].get("arguments", {})
        text = {"type": "text", "text": json.dumps(arguments)}
        return {"result": {"content": [text], "structuredContent": arguments}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def main() -> None:
    lists = json.loads(Path(sys.argv[1]).read_bytes())
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request and "method" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request, lists)}
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
