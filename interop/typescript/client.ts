// Makes calls with an official TypeScript client, and prints what came back as JSON.
//
//     node client.ts JOB_FILE
//
// The legacy era uses version 1 of the SDK, which is what deployed clients are built on.

import { readFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as LegacyStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as LegacyHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";

type Server = { url: string } | { command: string; args: string[] };
type Call = { name: string; arguments: Record<string, unknown> };
type Job = { era: "modern" | "legacy"; server: Server; calls: Call[] };
type Connection = { client: Client | LegacyClient; protocolVersion: string | undefined };

const identity = { name: "trunkline-interop", version: "1.0.0" };

async function connectModern(server: Server): Promise<Connection> {
  const client = new Client(identity, { versionNegotiation: { mode: "auto" } });
  await client.connect(
    "url" in server
      ? new StreamableHTTPClientTransport(new URL(server.url))
      : new StdioClientTransport(server),
  );
  return { client, protocolVersion: client.getNegotiatedProtocolVersion() };
}

async function connectLegacy(server: Server): Promise<Connection> {
  const client = new LegacyClient(identity);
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

const job: Job = JSON.parse(readFileSync(process.argv[2], "utf8"));
const connect = { modern: connectModern, legacy: connectLegacy }[job.era];
const { client, protocolVersion } = await connect(job.server);
try {
  const tools: string[] = [];
  let cursor: string | undefined;
  do {
    const page = await client.listTools(cursor === undefined ? undefined : { cursor });
    tools.push(...page.tools.map((tool) => tool.name));
    cursor = page.nextCursor;
  } while (cursor !== undefined);
  const results: unknown[] = [];
  for (const call of job.calls) {
    results.push(await client.callTool(call));
  }
  console.log(JSON.stringify({ protocolVersion, tools, results }));
} finally {
  await client.close();
}
