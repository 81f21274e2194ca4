// Keeps a page up to date, and adds shortcuts and themes. Every page works without it.
//
// The server renders everything. This only moves its elements around, and never builds markup.

/** The list of calls is reloaded when it grows to this length. */
const MAX_CALLS = 400;
const CALLS_PER_PAGE = 50;
/** Past this many requests, the search continues only on a click. */
const MAX_SEARCHES = 15;
/** How long buttons ignore the pointer after something has moved under it. */
const BUTTON_LOCK_MS = 700;

const root = document.body.dataset.root;
/** Each live element as the server rendered it. @type {WeakMap<Element, string>} */
const drawn = new WeakMap();
/** @type {Set<string>} */
const stale = new Set();
let isRefreshing = false;
let buttonLockTimer = 0;
/** @type {EventSource | undefined} */
let events;

/** @param {string} selector @param {ParentNode} within @returns {HTMLElement[]} */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((it) => it instanceof HTMLElement);
}

/** @param {Element} element */
function adopt(element) {
  drawn.set(element, element.outerHTML);
  showLocalTimes(element);
  return element;
}

/** @param {Element} within */
function showLocalTimes(within) {
  for (const time of within.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const isToday = date.toDateString() === new Date().toDateString();
    const dateStyle = isToday ? undefined : "medium";
    time.textContent = date.toLocaleString([], { dateStyle, timeStyle: "medium", hour12: false });
    time.title = time.dateTime;
  }
}

/** Unlike `fetch`, this parses a page with no string passing through a sink for markup.
 * @param {string} address @returns {Promise<Document | null>} */
function load(address) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", address);
    request.responseType = "document";
    request.onloadend = () =>
      resolve([200, 404].includes(request.status) ? request.response : null);
    request.send();
  });
}

/** Replaces an element, keeping what the user has opened, typed and focused.
 * @param {Element} old @param {Element} fresh */
function replace(old, fresh) {
  const pairs = ["details", "a", "button", "summary", "textarea"].flatMap((tag) => {
    const twins = all(tag, fresh);
    return all(tag, old).map((part, index) => [part, twins[index]]);
  });
  const focused = document.activeElement;
  old.replaceWith(fresh);
  for (const [part, twin] of pairs) {
    if (part instanceof HTMLDetailsElement && twin instanceof HTMLDetailsElement) {
      twin.open = part.open;
    } else if (part instanceof HTMLTextAreaElement && twin instanceof HTMLTextAreaElement) {
      twin.value = part.value;
    }
    if (part === focused && twin?.outerHTML === part.outerHTML) twin.focus();
  }
}

/** Briefly disables buttons after the layout shifts, since a tap may now land on another one. */
function lockButtons() {
  const main = document.getElementById("main");
  main?.classList.add("steadying");
  clearTimeout(buttonLockTimer);
  buttonLockTimer = setTimeout(() => main?.classList.remove("steadying"), BUTTON_LOCK_MS);
}

/** @param {string} id @param {boolean} isShown */
function show(id, isShown) {
  const element = document.getElementById(id);
  if (element?.hidden !== isShown) return;
  const top = () => document.getElementById("main")?.offsetTop;
  const before = top();
  element.hidden = !isShown;
  if (top() !== before) lockButtons();
}

/** Gives `region` the children of `fresh`, touching only those that differ.
 * @param {Element} region @param {Element} fresh @param {boolean} keepsOthers */
function merge(region, fresh, keepsOthers) {
  const others = new Map([...region.children].map((child) => [child.id, child]));
  let isChanged = false;
  /** @type {Element | undefined} */
  let previous;
  for (const child of [...fresh.children]) {
    const old = others.get(child.id);
    others.delete(child.id);
    if (old && drawn.get(old) === child.outerHTML) {
      previous = old;
      continue;
    }
    adopt(child);
    if (old) replace(old, child);
    else if (previous) previous.after(child);
    else region.prepend(child);
    previous = child;
    isChanged = true;
  }
  if (!keepsOthers) for (const other of others.values()) other.remove();
  return isChanged || (!keepsOthers && others.size > 0);
}

/** @param {Set<string>} topics */
async function refreshRegions(topics) {
  const regions = all("[data-live]").filter((it) => topics.has(it.dataset.live ?? ""));
  const page = regions.length > 0 ? await load(location.href) : null;
  for (const region of regions) {
    const fresh = page?.getElementById(region.id);
    // What the page was about has expired, or its reader is signed out.
    if (page && !fresh) location.assign(location.href);
    if (!fresh) continue;
    const hadFocus = region.contains(document.activeElement);
    if (merge(region, fresh, false)) lockButtons();
    if (hadFocus && !region.contains(document.activeElement)) {
      region.tabIndex = -1;
      region.focus({ preventScroll: true });
    }
    if ("unfinished" in fresh.dataset) stale.add(region.dataset.live ?? "");
  }
}

async function refreshCalls() {
  const calls = document.getElementById("calls");
  if (!calls?.dataset.news || !document.querySelector("#following :checked")) return;
  const news = new URL(calls.dataset.news, location.href);
  news.searchParams.set("since", calls.dataset.since ?? "");
  let page = calls.children.length > MAX_CALLS ? null : await load(news.href);
  // With a link to older calls, more is new than was sent, and what is shown would leave a gap.
  const isWhole = page !== null && !page.querySelector("#older a");
  if (!page || page.querySelector("#older[data-searching]")) page = await load(location.href);
  const [fresh, older] = [page?.getElementById("calls"), page?.getElementById("older")];
  if (!fresh || !older) return;
  calls.dataset.since = fresh.dataset.since;
  merge(calls, fresh, isWhole);
  if (isWhole) return;
  document.getElementById("older")?.replaceWith(adopt(older));
  await continueSearch();
}

/** One request searches the log only briefly, so a rare call takes several. */
async function continueSearch() {
  const calls = document.getElementById("calls");
  for (let searches = 0; searches < MAX_SEARCHES && calls; searches++) {
    const link = document.querySelector("#older[data-searching] a");
    if (!(link instanceof HTMLAnchorElement) || calls.children.length >= CALLS_PER_PAGE) return;
    const page = await load(link.href);
    const [found, older] = [page?.getElementById("calls"), page?.getElementById("older")];
    if (!found || !older || !link.isConnected) return;
    const times = [calls, found].map((it) => Number(it.dataset.since));
    calls.dataset.since = String(Math.min(...times));
    calls.append(...[...found.children].map(adopt));
    link.parentElement?.replaceWith(adopt(older));
  }
}

/** @param {string[]} changed */
async function refresh(changed) {
  for (const topic of changed) stale.add(topic);
  if (isRefreshing) return;
  isRefreshing = true;
  while (stale.size > 0) {
    const topics = new Set(stale);
    stale.clear();
    await Promise.all([refreshRegions(topics), topics.has("calls") && refreshCalls()]);
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
  isRefreshing = false;
}

/** A browser has few connections to a host, so a hidden tab closes its event stream. */
function listen() {
  events?.close();
  if (document.hidden) return;
  const source = new EventSource(`${root}/events`);
  events = source;
  source.onmessage = (event) => {
    /** @type {{ changed: string[], waiting: number }} */
    const { changed, waiting } = JSON.parse(event.data);
    const count = document.getElementById("waiting");
    if (count && count.textContent !== String(waiting)) count.textContent = String(waiting);
    show("waiting", waiting > 0);
    show("offline", false);
    refresh(changed);
  };
  source.addEventListener("signed-out", () => location.assign(location.href));
  source.onerror = async () => {
    show("offline", true);
    // After a refusal, such as a proxy's 502, a browser doesn't try again by itself.
    if (source.readyState !== EventSource.CLOSED) return;
    const page = await load(`${root}/approvals`);
    if (page && !page.body.dataset.root) location.assign(location.href);
    else setTimeout(listen, 3000);
  };
}

function setUpThemeButton() {
  const { dataset } = document.documentElement;
  const chosen = localStorage.getItem("trunkline-theme");
  if (chosen) dataset.theme = chosen;
  const button = document.getElementById("theme");
  button?.removeAttribute("hidden");
  button?.addEventListener("click", () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme ?? usual) === "dark" ? "light" : "dark";
    if (dataset.theme === usual) localStorage.removeItem("trunkline-theme");
    else localStorage.setItem("trunkline-theme", dataset.theme);
  });
}

/** @param {KeyboardEvent} event */
function handleShortcut(event) {
  const field = event.target instanceof Element && event.target.closest("input, textarea, select");
  if (event.key === "/" && !field) {
    event.preventDefault();
    all("input[type=search]")[0]?.focus();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && field) {
    const form = field.closest("#arguments, #ask");
    if (form) all("button.primary", form)[0]?.click();
  }
}

/** A second click would run a tool a second time. @param {SubmitEvent} event */
function sendOnce(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
}

for (const child of all("[data-live] > *, #calls > *")) adopt(child);
showLocalTimes(document.body);
document.addEventListener("keydown", handleShortcut);
document.addEventListener("submit", sendOnce);
document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("summary")) lockButtons();
});
addEventListener("pageshow", () => {
  for (const form of all("form[aria-busy]")) form.ariaBusy = null;
});
if (root) {
  document.getElementById("following")?.removeAttribute("hidden");
  document.getElementById("following")?.addEventListener("change", () => refresh(["calls"]));
  document.addEventListener("visibilitychange", listen);
  listen();
  continueSearch();
}
setUpThemeButton();
