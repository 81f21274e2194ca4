"""Makes calls with the official Python client, and prints what came back as JSON.

    client.py JOB_FILE

The job is {"era", "server": {"url"} or {"command", "args"}, "calls": [{"name", "arguments"}],
"answer": CONTENT}. Any form that the server asks for is accepted with that content.
The caller judges the output: {"protocolVersion", "tools": [NAME], "results": [RESULT]}.
A call that the server refuses has {"error": MESSAGE} for its result.
With "listsAll" in the job, the output has the prompts, resources and templates too.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client import ClientRequestContext

# "auto" probes the server. Naming the modern revision would adopt it unasked, and prove nothing.
MODES = {"modern": "auto", "legacy": "legacy"}


async def result_of(client: Client, call: dict[str, Any]) -> dict[str, Any]:
    try:
        result = await client.call_tool(call["name"], call["arguments"])
    except MCPError as error:
        return {"error": str(error)}
    return result.model_dump(mode="json", by_alias=True)


async def other_lists(client: Client) -> dict[str, list[str]]:
    templates = (await client.list_resource_templates()).resource_templates
    return {
        "prompts": [prompt.name for prompt in (await client.list_prompts()).prompts],
        "resources": [resource.uri for resource in (await client.list_resources()).resources],
        "resourceTemplates": [template.uri_template for template in templates],
    }


async def run(job: dict[str, Any]) -> dict[str, Any]:
    async def fill_in(
        context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        del context, params
        return types.ElicitResult(action="accept", content=job["answer"])

    server = job["server"].get("url") or StdioServerParameters(**job["server"])
    async with Client(server, mode=MODES[job["era"]], elicitation_callback=fill_in) as client:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor is not None:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        results = [await result_of(client, call) for call in job["calls"]]
        return {
            "protocolVersion": client.protocol_version,
            "tools": [tool.name for tool in tools],
            "results": results,
            **(await other_lists(client) if job.get("listsAll") else {}),
        }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(run(json.loads(Path(sys.argv[1]).read_bytes())))))
