// Connects an official TypeScript client. It accepts any form with the target's `answer`.
// The legacy era uses version 1 of the SDK, which is what deployed clients are built on.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  StdioClientTransport,
  type StdioServerParameters,
} from "@modelcontextprotocol/client/stdio";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as LegacyStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as LegacyHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

type Server = { url: string } | Pick<StdioServerParameters, "command" | "args" | "env" | "cwd">;
type Answer = Record<string, string | number | boolean>;
export type Target = {
  era: "modern" | "legacy";
  server: Server;
  answer: Answer;
  extensions?: Record<string, Record<string, string[]>>;
};
export type Connection = { client: Client | LegacyClient; protocolVersion: string | undefined };

const identity = { name: "trunkline-interop", version: "1.0.0" };
const elicitation = { form: {}, url: {} };

async function connectModern({ server, answer, extensions }: Target): Promise<Connection> {
  const capabilities = { elicitation, extensions };
  const client = new Client(identity, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: answer }));
  await client.connect(
    "url" in server
      ? new StreamableHTTPClientTransport(new URL(server.url))
      : new StdioClientTransport(server),
  );
  return { client, protocolVersion: client.getNegotiatedProtocolVersion() };
}

async function connectLegacy({ server, answer, extensions }: Target): Promise<Connection> {
  const capabilities = { elicitation, extensions };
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

export function connect(target: Target): Promise<Connection> {
  return { modern: connectModern, legacy: connectLegacy }[target.era](target);
}
