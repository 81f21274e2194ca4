// Makes calls with an official TypeScript client, and prints what came back as JSON.
//
//     node client.ts JOB_FILE
//
// Any form that the server asks for is accepted with the job's `answer`.
// A call that fails has {"error": MESSAGE} for its result.
// With `listsAll`, it reports the prompts, resources and templates too.

import { readFileSync } from "node:fs";
import { type Connection, connect, type Target } from "./connect.ts";

type Call = { name: string; arguments: Record<string, unknown> };
type Job = Target & { calls: Call[]; reads?: string[]; listsAll?: boolean };

async function otherLists(client: Connection["client"]): Promise<Record<string, string[]>> {
  const { prompts } = await client.listPrompts();
  const { resources } = await client.listResources();
  const { resourceTemplates } = await client.listResourceTemplates();
  return {
    prompts: prompts.map((prompt) => prompt.name),
    resources: resources.map((resource) => resource.uri),
    resourceTemplates: resourceTemplates.map((template) => template.uriTemplate),
  };
}

const job: Job = JSON.parse(readFileSync(process.argv[2], "utf8"));
const { client, protocolVersion } = await connect(job);
try {
  const tools: string[] = [];
  const meta: Record<string, unknown> = {};
  let cursor: string | undefined;
  do {
    const page = await client.listTools(cursor === undefined ? undefined : { cursor });
    tools.push(...page.tools.map((tool) => tool.name));
    for (const tool of page.tools) meta[tool.name] = tool._meta;
    cursor = page.nextCursor;
  } while (cursor !== undefined);
  const results: unknown[] = [];
  for (const call of job.calls) {
    results.push(await client.callTool(call).catch((error: unknown) => ({ error: `${error}` })));
  }
  const others = job.listsAll ? await otherLists(client) : {};
  const contents: unknown[] = [];
  for (const uri of job.reads ?? []) contents.push((await client.readResource({ uri })).contents);
  console.log(JSON.stringify({ protocolVersion, tools, meta, results, contents, ...others }));
} finally {
  await client.close();
}
