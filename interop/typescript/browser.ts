// As much of a browser as signing in at provider.ts takes: it follows redirects and keeps cookies.
//
//   node browser.ts URL

const cookies = new Map<string, string>();
let url = new URL(process.argv[2]);

for (;;) {
  const cookie = [...cookies.values()].join("; ");
  const page = await fetch(url, { redirect: "manual", headers: { cookie } });
  for (const header of page.headers.getSetCookie()) {
    cookies.set(header.split("=")[0], header.split(";")[0]);
  }
  const next = page.headers.get("location");
  if (next === null) {
    console.log(await page.text());
    process.exit(page.ok ? 0 : 1);
  }
  url = new URL(next, url);
}
