// Makes calls with an official TypeScript client, and prints what came back as JSON.
//
//     node client.ts JOB_FILE
//
// Any form that the server asks for is accepted with the job's `answer`.
// A call that fails has {"error": MESSAGE} for its result.
// With `listsAll`, it reports the prompts, resources and templates too.
// The legacy era uses version 1 of the SDK, which is what deployed clients are built on.

import { readFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as LegacyStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as LegacyHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

type Server = { url: string } | { command: string; args: string[] };
type Call = { name: string; arguments: Record<string, unknown> };
type Answer = Record<string, string | number | boolean>;
type Job = {
  era: "modern" | "legacy";
  server: Server;
  calls: Call[];
  answer: Answer;
  extensions?: Record<string, Record<string, string[]>>;
  reads?: string[];
  listsAll?: boolean;
};
type Connection = { client: Client | LegacyClient; protocolVersion: string | undefined };

const identity = { name: "trunkline-interop", version: "1.0.0" };

async function connectModern({ server, answer, extensions }: Job): Promise<Connection> {
  const capabilities = { elicitation: { form: {} }, extensions };
  const client = new Client(identity, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: answer }));
  await client.connect(
    "url" in server
      ? new StreamableHTTPClientTransport(new URL(server.url))
      : new StdioClientTransport(server),
  );
  return { client, protocolVersion: client.getNegotiatedProtocolVersion() };
}

async function connectLegacy({ server, answer, extensions }: Job): Promise<Connection> {
  const capabilities = { elicitation: { form: {} }, extensions };
  const client = new LegacyClient(identity, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: answer }));
  const transport: Transport =
    "url" in server ? new LegacyHttp(new URL(server.url)) : new LegacyStdio(server);
  // This client tells the negotiated version to its transport alone.
  let protocolVersion: string | undefined;
  const tellTransport = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version: string): void => {
    protocolVersion = version;
    tellTransport?.(version);
  };
  await client.connect(transport);
  return { client, protocolVersion };
}

async function otherLists(client: Client | LegacyClient): Promise<Record<string, string[]>> {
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
const connect = { modern: connectModern, legacy: connectLegacy }[job.era];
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
