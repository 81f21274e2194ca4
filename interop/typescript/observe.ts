// Takes a job's steps with an official TypeScript client, and prints what each gave as JSON.
//
//     node observe.ts JOB_FILE
//
// A step that fails gives {"error": {"code": CODE, "message": MESSAGE, "data": DATA}}.

import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { connect, type Target } from "./connect.ts";

type Step =
  | { action: "list" }
  | { action: "tool"; name: string; arguments?: Record<string, unknown> }
  | { action: "prompt"; name: string; arguments?: Record<string, string> }
  | { action: "resource"; name: string }
  | { action: "crash"; pidFile: string; retry: Step };
type Page = { nextCursor?: string } & Record<string, unknown>;
type Failure = { code?: unknown; message?: string; data?: unknown };

const METHOD_NOT_FOUND = -32601;

const job: Target & { steps: Step[] } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const { client } = await connect(job);

async function allPages(
  key: string,
  declared: unknown,
  fetchPage: (params?: { cursor: string }) => Promise<Page>,
): Promise<unknown[]> {
  const items: unknown[] = [];
  if (!declared) return items;
  try {
    let cursor: string | undefined;
    do {
      const page = await fetchPage(cursor ? { cursor } : undefined);
      items.push(...(page[key] as unknown[]));
      cursor = page.nextCursor;
    } while (cursor);
  } catch (error) {
    // Many servers with resources have no method for templates.
    if ((error as Failure).code !== METHOD_NOT_FOUND) throw error;
  }
  return items;
}

async function list(): Promise<unknown> {
  const { tools, prompts, resources } = client.getServerCapabilities() ?? {};
  return {
    instructions: client.getInstructions()?.trim() ?? "",
    tools: await allPages("tools", tools, (page) => client.listTools(page)),
    prompts: await allPages("prompts", prompts, (page) => client.listPrompts(page)),
    resources: await allPages("resources", resources, (page) => client.listResources(page)),
    resourceTemplates: await allPages("resourceTemplates", resources, (page) =>
      client.listResourceTemplates(page),
    ),
  };
}

function signal(pid: number, name: "SIGKILL" | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false; // it has ended
  }
}

// Kills the server behind a gateway, and repeats a step until the gateway has it running again.
async function crash(pidFile: string, retry: Step): Promise<unknown> {
  const started = readFileSync(pidFile, "utf8").trim().split("\n").map(Number);
  const killed = started.filter((pid) => signal(pid, "SIGKILL"));
  if (killed.length === 0) throw new Error("no server was running");
  while (killed.some((pid) => signal(pid, 0))) await setTimeout(50);
  for (;;) {
    const result = await take(retry);
    if (!JSON.stringify(result).includes('"trunkline/outcome":"transport"')) return result;
    await setTimeout(200);
  }
}

function request(step: Step): Promise<unknown> {
  switch (step.action) {
    case "list":
      return list();
    case "tool":
      return client.callTool({ name: step.name, arguments: step.arguments });
    case "prompt":
      return client.getPrompt({ name: step.name, arguments: step.arguments });
    case "resource":
      return client.readResource({ uri: step.name });
    case "crash":
      return crash(step.pidFile, step.retry);
  }
}

function take(step: Step): Promise<unknown> {
  return request(step).catch(({ code, message, data }: Failure) => ({
    error: { code, message, data },
  }));
}

try {
  const results: unknown[] = [];
  for (const step of job.steps) results.push(await take(step));
  console.log(JSON.stringify(results));
} finally {
  await client.close();
}
