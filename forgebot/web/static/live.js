// Keeps the page current. The server draws everything: on news this fetches the page again and
// changes only what differs, so that focus, selection and scrolling stay as they are.

const REST_MS = 400;
// Hosts, forges and ignored mentions are not in the stream, and "2 min ago" ages.
const ROUTINE_MS = 5000;
const PATIENCE_MS = 20000;
const TYPING_MS = 200;

const main = document.querySelector("main");
const link = document.querySelector("#link");
let stream = null;
let fetching = false;
let stale = false;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    // The server sends no style, so one that is there is the size that someone dragged a box to.
    if (name !== "style" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.hasAttribute("data-drawn")) patchChildren(old, fresh);
}

// A form is known by its action, so that Retry never takes over the focus that Stop had.
function keyOf(node) {
  return [node.nodeName, node.id, node.getAttribute?.("action")].join();
}

function patchChildren(parent, fresh) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const old = spare.get(keyOf(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node loses its scroll position, so it is white space that gives way.
  let next = parent.firstChild;
  for (const node of wanted) {
    while (node.parentNode === parent && next !== node && next?.nodeType === Node.TEXT_NODE) {
      const skipped = next;
      next = next.nextSibling;
      skipped.remove();
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function showLink(isUp) {
  const text = isUp ? "Live" : "Reconnecting";
  link.className = `state ${isUp ? "done" : "failing"}`;
  if (link.textContent !== text) link.textContent = text;
}

async function redraw() {
  const address = location.href;
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) return location.reload();
  showLink(response.ok);
  if (!response.ok || address !== location.href) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement;
  patch(main, page.querySelector("main"));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = page.title;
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
  if (event.key !== "/" || !filter || event.target === filter) return;
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  filter.focus();
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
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
setInterval(refresh, ROUTINE_MS);
showLink(true);
listen();
