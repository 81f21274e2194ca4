// A person at the console in headless Chromium, and a client that calls the gateway.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";

export const gateway = process.argv[3];
/** What the browser complained of, and what it fetched from anywhere else. */
export const faults: string[] = [];

export const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
});

export async function newVisitor(device: BrowserContextOptions = {}): Promise<Page> {
  const context = await browser.newContext({ viewport: { width: 1280, height: 760 }, ...device });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(`${page.url()}: ${error}`));
  page.on("console", (message) => {
    const isFault = message.type() === "error" && !message.text().startsWith("Failed to load");
    if (isFault) faults.push(`${page.url()}: ${message.text()}`);
  });
  page.on("request", (request) => {
    const isOwn = request.url().startsWith(gateway) || request.url().startsWith("data:");
    if (!isOwn && !request.isNavigationRequest()) faults.push(`fetched ${request.url()}`);
  });
  return page;
}

/** With the keyboard alone, on the way to `address`. */
export async function signIn(
  token: string,
  address = `${gateway}/console`,
  device: BrowserContextOptions = {},
): Promise<Page> {
  const page = await newVisitor(device);
  await page.goto(address);
  await page.locator("input[name=token]:focus").waitFor();
  await page.keyboard.type(token);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  return page;
}

export async function follow(page: Page, name: string | RegExp): Promise<void> {
  await leaveBy(page, page.getByRole("link", { name }).first());
}

export async function press(page: Page, name: string): Promise<void> {
  await leaveBy(page, page.getByRole("button", { name, exact: true }).first());
}

async function leaveBy(page: Page, control: Locator): Promise<void> {
  await Promise.all([page.waitForEvent("load"), control.click()]);
}

export async function shows(page: Page, selector: string, text: string | RegExp): Promise<void> {
  await page.locator(selector, { hasText: text }).first().waitFor();
}

/** Saves the page in light, in dark, and on a phone, where it must not scroll sideways. */
export async function photograph(page: Page, name: string): Promise<void> {
  const own = page.viewportSize();
  const looks = [
    ["dark", "dark", 1280],
    ["phone", "light", 375],
    ["light", "light", 1280],
  ] as const;
  for (const [look, colorScheme, width] of looks) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 760 });
    const path = `screenshots/${name}-${look}.png`;
    await page.screenshot({ path, fullPage: true, caret: "initial" });
    const needed = await page.evaluate(() => document.documentElement.scrollWidth);
    assert.ok(needed <= width, `${name} is ${needed} pixels wide in a window of ${width}`);
  }
  if (own) await page.setViewportSize(own);
}

/** The text of a tool's result. */
export async function call(token: string, name: string, args: object): Promise<string> {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const params = { name, arguments: args, _meta };
  const response = await fetch(`${gateway}/mcp`, {
    method: "POST",
    headers: {
      accept: "application/json, text/event-stream",
      authorization: `Bearer ${token}`,
      "content-type": "application/json",
      "mcp-method": "tools/call",
      "mcp-name": name,
      "mcp-protocol-version": "2026-07-28",
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  });
  const { result, error } = await response.json();
  return result?.content[0].text ?? error.message;
}
