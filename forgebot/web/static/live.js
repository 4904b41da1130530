// Keeps the page current. The server draws everything: on news this fetches the page again, and
// patch.js changes what differs.

// With this file's edition, so that no part of an older release comes from a cache.
const edition = new URL(import.meta.url).search;
const { hasDraft, update } = await import(`./patch.js${edition}`);
const { tell } = await import(`./forms.js${edition}`);

const REST_MS = 400;
// Hosts, forges and ignored mentions are not in the stream, and "2 min ago" ages.
const ROUTINE_MS = 5000;
const PATIENCE_MS = 20000;
const TYPING_MS = 200;
const MOST_KEPT = 200;
const SIGNED_OUT = "You are signed out. Sign in again in another tab, and your text here stays.";

const main = document.querySelector("main");
const link = document.querySelector("#link");
let stream = null;
let fetching = false;
let stale = false;
let wasRefused = false;

function showLink(isUp) {
  const text = isUp ? "Live" : "Reconnecting";
  link.className = `state ${isUp ? "done" : "failing"}`;
  if (link.textContent !== text) link.textContent = text;
}

// Names the cards that are on the page, so that the server keeps them there once they have ended.
function addressWithCards() {
  const address = new URL(location.href);
  const cards = [...main.querySelectorAll("[data-keep]")].slice(-MOST_KEPT);
  if (cards.length) address.searchParams.set("keep", cards.map((card) => card.dataset.keep));
  return address;
}

async function redraw() {
  const address = location.href;
  const response = await fetch(addressWithCards(), { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401 && !hasDraft(main)) return location.reload();
  showLink(response.ok || response.status === 400);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (address !== location.href) return;
  if (response.redirected) history.replaceState(null, "", response.url);
  if (response.status === 401) tell(SIGNED_OUT);
  if (response.status === 400) tell(page.querySelector("[role=alert]").textContent);
  if (response.ok && wasRefused) tell("");
  wasRefused = [400, 401].includes(response.status);
  if (!response.ok) return;
  update(page.querySelector("main"));
  document.title = page.title;
  // The first rule or room brings its tab.
  const [tabs, fresh] = [document, page].map((each) => each.querySelector(".top nav"));
  if (tabs.textContent !== fresh.textContent) tabs.replaceChildren(...fresh.childNodes);
  listen();
}

async function refresh() {
  stale = true;
  if (fetching) return;
  fetching = true;
  while (stale && !document.hidden) {
    stale = false;
    await redraw().catch(() => showLink(false));
    await new Promise((resume) => setTimeout(resume, REST_MS));
  }
  fetching = false;
}

function hangUp() {
  stream?.close();
  stream = null;
}

function listen() {
  if (stream || document.hidden) return;
  stream = new EventSource(main.dataset.stream);
  stream.onmessage = ({ data }) => {
    if (!main.dataset.thread || main.dataset.thread === JSON.parse(data).thread) refresh();
  };
  // The next routine redraw opens another.
  stream.onerror = hangUp;
}

let typing;
document.addEventListener("input", ({ target }) => {
  if (target.id !== "filter") return;
  clearTimeout(typing);
  typing = setTimeout(() => {
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
    refresh();
  }, TYPING_MS);
});

document.addEventListener("keydown", (event) => {
  const filter = document.querySelector("#filter");
  if (event.key !== "/" || !filter || event.target.matches("input, textarea")) return;
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  filter.focus();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.previousElementSibling;
  getSelection().selectAllChildren(code);
  // Over plain HTTP there is no clipboard, and the selection has to do.
  await navigator.clipboard?.writeText(code.textContent);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

// A browser opens only six connections to a host, so a hidden tab gives up its own.
document.addEventListener("visibilitychange", () => (document.hidden ? hangUp() : refresh()));
document.addEventListener("outdated", refresh);
setInterval(refresh, ROUTINE_MS);
showLink(true);
listen();
