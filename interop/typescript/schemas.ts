// Usage: node schemas.ts TRANSCRIPTS [SCHEMAS]
//
// Validates each line of the transcripts, {"revision", "type", "value"}, and prints what it found.
// SCHEMAS is the specification's `schema/` directory. Without it, the schemas are those inside the
// conformance suite.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runInNewContext, Script } from "node:vm";
import { Ajv } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";

type Schema = { $defs?: object; definitions?: object };
type Claim = { revision: string; type: string; value: unknown };

// The suite has no schema for the oldest revision. The next one only adds to it.
const BUNDLED = ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

function bundledSchema(revision: string): Schema {
  const suite = "../node_modules/@modelcontextprotocol/conformance/dist/index.js";
  const source = readFileSync(new URL(suite, import.meta.url), "utf8");
  const starts = [...source.matchAll(/\{\$schema:`[^`]+`,(?:definitions|\$defs):\{Annotations:/g)];
  if (starts.length !== BUNDLED.length) {
    throw new Error(`the suite holds ${starts.length} schemas, not ${BUNDLED.length}`);
  }
  const rest = source.slice(starts[Math.max(0, BUNDLED.indexOf(revision))].index);
  for (const end of rest.matchAll(/\}\}\}(?=[,;]\w+[ =])/g)) {
    const literal = `(${rest.slice(0, end.index + end[0].length)})`;
    if (isExpression(literal)) {
      return JSON.parse(runInNewContext(`JSON.stringify${literal}`));
    }
  }
  throw new Error(`the suite's schema for ${revision} has no end`);
}

function isExpression(source: string): boolean {
  try {
    new Script(source);
    return true;
  } catch {
    return false;
  }
}

function checker(schema: Schema): (claim: Claim) => string | undefined {
  const options = { strict: false, validateFormats: false };
  const ajv = schema.$defs ? new Ajv2020(options) : new Ajv(options);
  ajv.addSchema(schema, "mcp");
  return ({ type, value }) => {
    const validate = ajv.getSchema(`mcp#/${schema.$defs ? "$defs" : "definitions"}/${type}`);
    if (!validate) {
      return "this revision has no such type";
    }
    return validate(value) ? undefined : ajv.errorsText(validate.errors).slice(0, 500);
  };
}

const [transcripts, schemas] = process.argv.slice(2);
const checkers = new Map<string, ReturnType<typeof checker>>();
const messages: Record<string, number> = {};
const faults: string[] = [];
for (const file of readdirSync(transcripts)) {
  for (const line of readFileSync(join(transcripts, file), "utf8").trim().split("\n")) {
    const claim: Claim = JSON.parse(line);
    const { revision, type } = claim;
    const check =
      checkers.get(revision) ??
      checker(
        schemas
          ? JSON.parse(readFileSync(join(schemas, revision, "schema.json"), "utf8"))
          : bundledSchema(revision),
      );
    checkers.set(revision, check);
    messages[revision] = (messages[revision] ?? 0) + Number(type === "JSONRPCMessage");
    const fault = check(claim);
    if (fault) {
      faults.push(`${file}: ${line}: ${fault}`);
    }
  }
}
console.log(JSON.stringify({ messages, faults }));
